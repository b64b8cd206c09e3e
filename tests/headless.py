"""Opens a report in a headless browser."""

import json
import os
import shutil

from material import lacking
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def _found(*programs):
    places = list(map(shutil.which, programs))
    return places if all(places) else lacking(f"needs {' and '.join(programs)} on PATH")


class Browser:
    """Chromium. `downloads` is the folder for the files that a page saves."""

    def __init__(self, downloads):
        self.downloads, self.driver = downloads, self._start(downloads)

    def _start(self, downloads):
        options = webdriver.ChromeOptions()
        options.binary_location, driver = _found("chromium", "chromedriver")
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in (*_FLAGS, *(["--no-sandbox"] if as_root else [])):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        started = webdriver.Chrome(options, webdriver.ChromeService(driver))
        started.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)}
        )
        return started

    def _prepare(self, width):
        self.complaints(), self.requests()
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, file, width=1280, ending=""):
        self.driver.get("about:blank")
        self._prepare(width)
        self.driver.get(file.resolve().as_uri() + ending)
        self._settle()

    def reload(self):
        self.driver.refresh()
        self._settle()

    def pick(self, picker, text):
        self.pick_in(f"#{picker}", text)

    def pick_in(self, selector, text):
        texts = [option.removesuffix(" (best)") for option in self.texts(f"{selector} option")]
        Select(self.driver.find_element("css selector", selector)).select_by_index(texts.index(text))
        self._settle()

    def go(self, steps):
        """Back or forward in the history."""
        script = "addEventListener('popstate', () => arguments[1](), {once: true}); history.go(arguments[0])"
        self.driver.execute_async_script(script, steps)
        self._settle()

    def hover(self, selector):
        """The tooltip that appears."""
        element = self.driver.find_element("css selector", selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        webdriver.ActionChains(self.driver).move_to_element(element).move_by_offset(1, 0).perform()
        shown = WebDriverWait(self.driver, 20, poll_frequency=0.05)
        return shown.until(lambda _: self.texts("#vg-tooltip-element.visible"))[0]

    def download(self, figure, ending):
        """Press a figure's button, and return the content of the file that it saves."""
        file = self.downloads / f"{figure}.{ending}"
        self.run(f"document.querySelector('[data-name={figure}] button[value={ending}]').click()")
        content = WebDriverWait(self.driver, 60, poll_frequency=0.05).until(
            lambda _: file.exists() and file.read_bytes()
        )
        file.unlink()
        return content

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)", selector
        )

    def seen(self, selector):
        """The text that is not hidden."""
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def overflowing(self, selector):
        """How many of these are wider than their room."""
        count = "[...document.querySelectorAll(arguments[0])].filter((each) => each.scrollWidth > each.clientWidth + 1)"
        return self.run(f"return {count}.length", selector)

    def complaints(self):
        """The console's warnings and errors since the last call."""
        return [each["message"] for each in self.driver.get_log("browser")]

    def requests(self):
        """The addresses asked for since the last call."""
        events = (json.loads(each["message"])["message"] for each in self.driver.get_log("performance"))
        return [
            each["params"]["request"]["url"]
            for each in events
            if each["method"] == "Network.requestWillBeSent"
        ]

    def _settle(self):
        done = "return document.body.ariaBusy === 'false'"
        WebDriverWait(self.driver, 120, poll_frequency=0.05).until(lambda driver: driver.execute_script(done))


class Firefox(Browser):
    """It keeps no log of complaints or requests."""

    def _start(self, downloads):
        options = webdriver.FirefoxOptions()
        options.binary_location, driver = _found("firefox-esr", "geckodriver")
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("browser.download.viewableInternally.enabledTypes", "")
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))

    def _prepare(self, width):
        self.driver.set_window_size(width, 900)
