"""Opens a report in headless Chromium."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in (*_FLAGS, *(["--no-sandbox"] if as_root else [])):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))

    def open(self, file, width=1280):
        self.driver.get("about:blank")
        self.complaints(), self.requests()
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.get(file.resolve().as_uri())
        self._settle()

    def pick(self, picker, text):
        choices = Select(self.driver.find_element("id", picker))
        choices.select_by_index(self.texts(f"#{picker} option").index(text))
        self._settle()

    def hover(self, selector):
        element = self.driver.find_element("css selector", selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        webdriver.ActionChains(self.driver).move_to_element_with_offset(element, 0, 6).perform()

    def download(self, selector, file):
        """Press a button, and return the content of the file that it saves."""
        place = {"behavior": "allow", "downloadPath": str(file.parent)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", place)
        self.driver.execute_script("document.querySelector(arguments[0]).click()", selector)
        return WebDriverWait(self.driver, 60, poll_frequency=0.05).until(
            lambda _: file.exists() and file.read_bytes()
        )

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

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
