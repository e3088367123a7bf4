import pytest
from fsspec.asyn import get_loop, sync
from ingestion import run_ingestion
from servers import PASSWORD

asyncssh = pytest.importorskip("asyncssh")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `drop/` over SFTP. Yield its known_hosts line and the list of passwords that it receives."""
    key, received_passwords = asyncssh.generate_private_key("ssh-ed25519"), []

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            received_passwords.append(password)
            return password == PASSWORD

    async def start_server():
        return await asyncssh.create_server(Server, "127.0.0.1", 0, server_host_keys=key, sftp_factory=True)

    listener = sync(get_loop(), start_server)
    (tmp_path / "drop").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("BANK_URL", f"sftp://audit:{PASSWORD}@127.0.0.1:{listener.get_port()}{tmp_path}/drop")
    yield f"[127.0.0.1]:{listener.get_port()} {key.export_public_key().decode()}", received_passwords
    get_loop().call_soon_threadsafe(listener.close)


def test_password_is_sent_only_to_a_known_host_and_files_are_ingested_once(workspace, server, tmp_path):
    known_hosts_line, received_passwords = server
    workspace.settings_file.write_text('[transactions.sources.bank]\nurl = "$BANK_URL"')
    (tmp_path / "drop/day.csv").write_text("transaction_id,timestamp,amount\nt1,2026-01-13 10:00,5\n")
    (file,) = run_ingestion(workspace, allow_rejection=True)
    assert (file.state, "known_hosts" in file.message, received_passwords) == ("refused", True, [])

    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(known_hosts_line)
    assert [file.accepted for file in run_ingestion(workspace)] == [1]
    assert run_ingestion(workspace) == []
