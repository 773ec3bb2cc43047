"""The console in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

HTML = "<img src=x onerror=alert(1)><b id=injected>bold</b>"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(home):
    """Signed in. Any script error, or breach of the content policy, fails the test."""
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda line: line.type != "error" or "Failed to load" in line.text or problems.append(line.text)
        )
        assert "default-src 'none'" in page.goto(home.serve()).headers["content-security-policy"]
        page.get_by_label("Admin key").fill(home.key("app"))
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("role admin")
        page.get_by_label("Admin key").fill(home.key("admin"))
        press(page, "Sign in")
        expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
        yield page
    assert not problems


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def submit(page, action, checks=(), **fields):
    press(page, action)
    dialog = page.get_by_role("dialog")
    for label in checks:
        dialog.get_by_label(label, exact=True).click()
    for label, value in fields.items():
        dialog.get_by_label(label).first.fill(value)
    press(dialog, action)
    expect(dialog).to_have_count(0)


def test_an_operator_reviews_approves_grants_binds_and_tries_a_message(home, page):
    home.skill("weather", files={"instructions.md": "Be brief."}, description="Forecasts rain.")
    files = {"instructions.md": "Be exact."}
    home.skill("weather", "trigger_examples = ['will it rain']", files, "1.1.0", "Forecasts rain.", approve=False)
    home.skill("probe", "permissions = ['kv']", approve=False)

    follow(page, "Review")
    follow(page, "acme/weather")
    expect(page.locator(".diff .minus").first).to_have_text("-Be brief.")
    expect(page.locator(".diff .plus").first).to_have_text("+Be exact.")
    submit(page, "Approve", Reason="read it")
    expect(page.get_by_role("row", name="1.1.0")).to_contain_text("approved")

    follow(page, "Review")
    follow(page, "acme/probe")
    expect(page.locator(".difference").first).to_contain_text("kv")
    submit(page, "Approve")
    submit(page, "Grant", checks=["kv"], Scope="user:ann")
    expect(page.get_by_role("row", name="user:ann")).to_contain_text("kv")
    home.run("call", "acme/probe", "--tool", "run", "--input", '{"steps": []}', "--user", "ann")
    submit(page, "Bind", checks=["On"], Scope="org:a/b")
    expect(page.get_by_role("row", name="org:a/b")).to_contain_text("off")
    submit(page, "Bind", checks=["Opt-in: off for each user until they turn it on"], Scope="org:a/b", Priority="7")
    expect(page.get_by_role("row", name="org:a/b")).to_contain_text("opt-in")
    home.run("bind", "acme/probe", "--scope", "user@o:bob", "--preference", "--off")
    submit(page, "Bind", Scope="org:a/b")
    expect(page.get_by_role("row", name="org:a/b on latest 7")).to_be_visible()
    submit(page, "Change", Priority="")
    expect(page.get_by_role("row", name="org:a/b on latest –")).to_be_visible()
    press(page.get_by_role("row", name="user@o:bob"), "Remove")
    expect(page.get_by_role("row", name="user@o:bob")).to_have_count(0)
    submit(page, "Deprecate")
    press(page, "Undeprecate")
    expect(page.get_by_role("button", name="Deprecate", exact=True)).to_be_visible()
    press(page, "Revoke")
    expect(page.get_by_text("Nothing is granted.")).to_be_visible()

    follow(page, "Playground")
    page.get_by_label("Message").fill("will it rain tomorrow")
    page.get_by_label("Explain this skill").fill("acme/probe")
    press(page, "Select")
    expect(page.locator(".verdict")).to_contain_text("acme/weather")
    expect(page.locator("dl")).to_contain_text("needs a grant of kv")

    follow(page, "Runs")
    expect(page.get_by_role("row", name="completed")).to_contain_text("acme/probe")
    assert page.evaluate("document.cookie") == ""
    cookies = page.context.cookies()
    press(page, "Sign out")
    expect(page.get_by_label("Admin key")).to_be_visible()
    page.context.add_cookies(cookies)
    page.reload()
    expect(page.get_by_label("Admin key")).to_be_visible()


def test_an_operator_decides_a_task_and_cancels_work(home, page):
    home.skill("probe", "scopes = ['single_chat', 'background']")
    home.example("report-check")
    contract = {"goal": HTML, "criteria": [{"id": "sums", "text": HTML}], "verifier": "examples/report-check"}
    (home.folder / "contract").write_text(json.dumps(contract))
    task = home.run("task", "open", "--contract", "contract", "--user", "ann")["id"]
    digest = home.run("task", "attach", task, "contract")["digest"]
    (home.folder / "evidence").write_text(
        json.dumps([{"criterion": "sums", "kind": "observed", "artifact": "contract", "digest": digest}])
    )
    for _ in range(2):
        home.run("task", "claim", task, "--evidence", "evidence")
    home.run("session", "start", "acme/probe", "--input", '{"steps": [["ask", "?"]]}', "--user", "ann")
    home.run("schedule", "add", "acme/probe", "--tool", "run", "--cron", "@daily", "--input", '{"steps": []}')

    follow(page, "Work")
    expect(page.get_by_role("row", name="there is no report.csv")).to_contain_text(HTML)
    submit(page, "Complete", Reason="checked")
    assert home.run("task", "show", task)["stage"] == "completed"
    for tab, shown in {"Sessions": "waiting user", "Schedules": "@daily"}.items():
        follow(page, tab)
        expect(page.get_by_text(shown)).to_be_visible()
        submit(page, "Cancel")
    assert (home.run("session", "list")[0]["status"], home.run("schedule", "list")) == ("cancelled", [])


def test_a_skills_html_is_shown_as_text(home, page):
    for version in ("1.0.0", "1.1.0"):
        files = {"instructions.md": f"{HTML} {version} \u202e"}
        home.skill("sly", f"name = '{HTML}'", files, version, f"{HTML} {version}", approve=version == "1.0.0")
    home.run("deprecate", "acme/sly", "--reason", HTML)
    for place in ("skills", "skills/acme/sly", "reviews/acme/sly/1.1.0"):
        page.goto(f"{page.url.split('#')[0]}#/{place}")
        page.reload()
        expect(page.locator("main")).to_contain_text(HTML)
        expect(page.locator("main img, #injected")).to_have_count(0)
    expect(page.locator(".diff").first).to_contain_text(r"\u{202e}")
