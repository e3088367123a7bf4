"""The decorator that defines a flow's tasks, and their retry policy."""

from collections.abc import Callable, Iterable
from functools import wraps

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from nightaudit.errors import is_transient, is_unavailable
from nightaudit.privacy import mask_cards
from nightaudit.workers import release_memory


def define_task[**P, R](name: str, retries: int = 0) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Return a decorator that makes a function the Prefect task `name`.

    The task is retried up to `retries` times after a transient error. It caches nothing, since the ledger
    decides what is new, and it keeps no result in memory.
    """

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def run_with_masked_errors(*args: P.args, **kwargs: P.kwargs) -> R:
            release_memory()
            try:
                return function(*args, **kwargs)
            except Exception as error:
                _mask_exception(error)
                raise

        return Task(
            run_with_masked_errors,
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            cache_result_in_memory=False,
            retries=retries,
            retry_delay_seconds=5,
            retry_condition_fn=lambda _task, _run, state: is_transient(state.data),
        )

    return decorate


def _mask_exception(error: Exception) -> None:
    """Mask card numbers in `error`: Prefect stores its text, which may quote a file name or a cell."""

    def mask_value(value: object) -> object:
        text = mask_cards(str(value))
        return value if text == str(value) else text

    error.args = tuple(map(mask_value, error.args))
    if isinstance(error, OSError):
        for name in ("strerror", "filename", "filename2"):
            if value := getattr(error, name):
                setattr(error, name, mask_value(value))


def retry_if_unavailable(results: Iterable[object]) -> None:
    """Raise the first transient access error in `results` if the current task has retries left.

    On the last attempt nothing is raised, so that the run continues with the other files.
    """
    context = TaskRunContext.get()
    if context and context.task_run.run_count <= context.task.retries:
        for result in results:
            if is_unavailable(result):
                raise result.system_error
