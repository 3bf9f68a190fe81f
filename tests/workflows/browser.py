"""A page in headless Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path, ready="#triplets > *, #remark:not(:empty)"):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())
        self.wait(lambda: self.all(ready))

    def wait(self, condition):
        WebDriverWait(self.driver, 20, poll_frequency=0.02).until(lambda _: condition())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def set(self, id_, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.run(script, self.all(f"#{id_}")[0], value)

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def point_at(self, element):
        webdriver.ActionChains(self.driver, duration=0).move_to_element(element).perform()

    def boxes(self):
        """The overlay's boxes, in pixels of the 160 pixel wide picture under it."""
        under = self.all("#media > *")[0].rect
        scale = 160 / under["width"]
        script = """return arguments[0].map((box) =>
            ["x", "y", "width", "height"].map((name) => box[name].baseVal.value))"""
        assert self.all("#overlay")[0].rect == pytest.approx(under, abs=1)
        return [
            tuple(round(side * scale) for side in (x, y, x + width, y + height))
            for x, y, width, height in self.run(script, self.all("#overlay .box"))
        ]


@pytest.fixture(scope="module")
def browser():
    if not (driver_path := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,900":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # the page must work offline
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver


@pytest.fixture
def page(browser):
    browser.get_log("browser")
    yield Page(browser)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
