"""schemathesis, against the document that the server generates."""

import os
import subprocess

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# Generated names find nothing, so many of the requests name what exists.
CONFIG = """
[dictionaries]
publisher = { values = ["acme"] }
name = { values = ["probe", "coach"] }
version = { values = ["1.0.0", "1.1.0"] }
scope = { values = ["system", "user:ann"] }
user = { values = ["ann"] }
[parameters]
"path.publisher" = { dictionary = "publisher", probability = 0.7 }
"path.name" = { dictionary = "name", probability = 0.7 }
"path.version" = { dictionary = "version", probability = 0.7 }
"path.scope" = { dictionary = "scope", probability = 0.7 }
"path.user" = { dictionary = "user", probability = 0.5 }
"""


def test_no_request_gets_a_server_error_or_an_undescribed_answer(home):
    home.skill("probe", "optional_permissions = ['kv', 'notify']\nscopes = ['single_chat', 'background']")
    home.skill("coach", files={"instructions.md": "Be kind."})
    home.skill("coach", files={"instructions.md": "Be brief."}, version="1.1.0", approve=False)
    home.run("session", "start", "acme/probe", "--input", '{"steps": [["ask", "?"]]}', "--user", "ann")
    home.run("schedule", "add", "acme/probe", "--tool", "run", "--cron", "@daily", "--input", '{"steps": []}')
    (home.folder / "schemathesis.toml").write_text(CONFIG)
    examples = "100" if os.environ.get("SKILLHOST_TEST_FULL") else "8"
    command = [
        *[
            "schemathesis",
            "run",
            f"{home.serve()}/openapi.json",
            "--header",
            f"Authorization: Bearer {home.key('admin')}",
        ],
        *["--checks", CHECKS, "--phases", "coverage,fuzzing", "--max-examples", examples, "--generation-deterministic"],
        # One would revoke the test's own key, and the other waits for 25 seconds.
        *["--exclude-operation-id", "delete_api_keys_id", "--exclude-operation-id", "post_notifications_take"],
        *["--suppress-health-check", "all", "--warnings", "off", "--no-color"],
    ]
    done = subprocess.run(command, cwd=home.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
