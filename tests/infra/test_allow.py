import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from greedy_core.errors import InputError
from greedy_infra.allow import SETTING, AllowList


def test_a_folder_covers_what_is_inside_it_and_nothing_that_leads_out(tmp_path):
    data, private = tmp_path / "data", tmp_path / "data-private"
    data.mkdir()
    private.mkdir()
    (data / "link").symlink_to(private)
    allowed = AllowList((str(data),))
    assert allowed.allows(data / "week" / "*.csv")
    for outside in (private / "a.csv", data / ".." / "data-private" / "a.csv", data / "link" / "a.csv", f"{data}/\0"):
        with pytest.raises(InputError, match=SETTING):
            allowed.check(outside)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("s3://team/data/a.csv", True),
        ("s3://team/data/part-?.csv", True),
        ("s3://team/database/a.csv", False),
        ("s3://team-2/data/a.csv", False),
        ("s3://team/data/../store/a", False),
        ("s3://team/data/?/../../store/a", False),
        ("https://FILES.example/open/a.csv?v=2", True),
        ("https://files.example/open/%2e%2e/closed/a.csv", False),
        ("https://files.example.other.example/open/a.csv", False),
        ("https://files.example@other.example/open/a.csv", False),
        ("https://files.example:8443/open/a.csv", False),
        ("http://files.example/open/a.csv", False),
    ],
)
def test_a_prefix_matches_whole_names(location, expected):
    assert AllowList(("s3://team/data/", "https://files.example/open")).allows(location) is expected


def test_a_refusal_shows_no_password_or_signature():
    with pytest.raises(InputError) as refusal:
        AllowList(()).check("https://me:hunter2@files.example/a.csv?signature=hunter2")
    assert "https://files.example/a.csv" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_worker_with_no_list_reads_only_uploads(monkeypatch, tmp_path):
    monkeypatch.delenv(SETTING, raising=False)
    assert AllowList.from_environment().allows(tmp_path)
    monkeypatch.setenv("PREFECT__FLOW_RUN_ID", "a-run")
    allowed = AllowList.from_environment(always=["s3://team/uploads"])
    assert allowed.allows("s3://team/uploads/a.csv")
    assert not allowed.allows(tmp_path)


def test_a_redirect_out_of_the_list_is_never_requested():
    asked = []

    class Redirects(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            target = {"/open/moved": "/open/here", "/open/away": "/closed/there"}.get(self.path)
            self.send_response(302 if target else 200)
            self.send_header("Location", target or "")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirects) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}/open"
        try:
            with AllowList((base,)).http_client() as client:
                assert client.get(f"{base}/moved").status_code == 200
                with pytest.raises(InputError, match="/closed/there"):
                    client.get(f"{base}/away")
        finally:
            server.shutdown()
    assert asked == ["/open/moved", "/open/here", "/open/away"]
