from pipeline_runs import run_flow


def test_a_run_deletes_the_index_of_an_earlier_release(prefect, workspace):
    index = workspace.state / "index"
    index.mkdir()
    (index / "0123456789abcdef").write_bytes(b"rows")
    run_flow(workspace)
    assert not index.exists()
