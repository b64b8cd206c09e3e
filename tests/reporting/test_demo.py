"""The first command that a user runs."""

import headless

import pipequant as pq


def test_the_demo_ends_with_a_report_and_runs_twice(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = cli("demo")
    folder = tmp_path / "pipequant-demo"
    assert finished.status == 0, finished.err
    for words in (
        "The best is pixels",
        "What to take: For",
        "propagated",
        "By random:",
        "By smac:",
    ):
        assert words in finished.out
    assert pq.info(folder / "digits.parquet").datasets["completeness"].to_list() == [1]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert 'class="wide needs"' not in page
    assert "data:image/png" in page

    table = (folder / "digits.parquet").read_bytes()
    assert cli("demo").out == finished.out
    assert (folder / "digits.parquet").read_bytes() == table

    browser = headless.Browser(folder)
    try:
        browser.open(folder / "report.html")
        assert browser.complaints() == []
        assert len(browser.texts("figure svg")) == len(browser.texts("figure"))
        assert {"actual", "predicted"} <= set(browser.texts("[data-name=confusion] text"))
    finally:
        browser.driver.quit()
