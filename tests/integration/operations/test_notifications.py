import logging

import pytest
from operations_helpers import start_webhook_server

from nightaudit.operations.notifications import send_notification
from nightaudit.settings.operations import NotificationSettings


@pytest.mark.parametrize(
    ("on", "pipeline", "status", "is_sent"),
    [
        (["summary"], "transactions", "ok", True),
        (["summary"], "transactions", "refused", True),
        (["failure", "refused", "no_data"], "transactions", "ok", False),
        (["failure"], "prices", "retrain_failed", True),
        (["refused"], "transactions", "held", True),
        (["no_data"], "transactions", "no_data", True),
        (["no_data", "summary"], "prices", "no_data", False),
        ([], "transactions", "failed", False),
    ],
)
def test_the_settings_choose_which_runs_send_a_notification(monkeypatch, on, pipeline, status, is_sent):
    with start_webhook_server() as (address, received):
        monkeypatch.setenv("NIGHTAUDIT_NOTIFY", f"json://{address}")
        send_notification(NotificationSettings(on=on), pipeline, status, "3 alerts")
    assert [message["message"] for message in received] == ["3 alerts"] * is_sent


def test_a_delivery_failure_is_logged_without_the_secret_and_other_urls_are_still_notified(
    monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    with (
        start_webhook_server(status=500) as (failing_address, _),
        start_webhook_server() as (address, received),
    ):
        urls = f"nonsense://sesame json://user:sesame@{failing_address}/sesame json://{address}"
        monkeypatch.setenv("NIGHTAUDIT_NOTIFY", urls)
        send_notification(NotificationSettings(), "transactions", "ok", "3 alerts")
    assert len(received) == 1
    assert "cannot parse" in caplog.text
    assert "could not be sent" in caplog.text
    assert "sesame" not in caplog.text


def test_a_message_too_long_for_a_service_is_split_without_loss(monkeypatch):
    text = "\n".join(f"File {number} was refused." for number in range(150))
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 1024)
    with start_webhook_server() as (address, received):
        monkeypatch.setenv("NIGHTAUDIT_NOTIFY", f"json://{address}")
        send_notification(NotificationSettings(), "transactions", "refused", text)
    parts = [message["message"] for message in received]
    assert max(map(len, parts)) <= 1024
    assert " ".join(parts).split() == text.split()
