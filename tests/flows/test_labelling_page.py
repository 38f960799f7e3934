"""The labelling page, in a real browser."""

import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import greedy
from tests.support.tags import FLAGS, tickets
from tests.support.texts import messages

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver on the PATH")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
HOSTILE = '=1+1 </script><img src=x onerror="document.title=1"> "quoted", and\na second line'


@pytest.fixture
def browser(services, tmp_path):
    """It saves its downloads in the folder of labels."""
    Path("labels").mkdir()
    options = webdriver.ChromeOptions()
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in ["--headless", "--disable-gpu", "--no-first-run", *OFFLINE, *as_root]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path / "labels")})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
        assert not driver.get_log("browser")  # a script's error, or a request that the page's policy stopped


def press(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()


def text_of(browser, name):
    return browser.find_element("id", name).text


def saved(browser):
    webdriver.ActionChains(browser).key_down(Keys.CONTROL).send_keys("s").key_up(Keys.CONTROL).perform()
    path = Path("labels/next.labelled.csv")
    for _ in range(100):
        if path.exists() and path.stat().st_size:
            return pd.read_csv(path, dtype=str, keep_default_na=False)
        time.sleep(0.1)
    raise AssertionError("nothing was saved")


def test_texts_are_labelled_by_keyboard_across_a_reload_and_then_train_a_model(browser):
    table = messages(30)
    table.loc[0, "text"] = HOSTILE
    table[["text"]].to_csv("data.csv", index=False)
    data = {"train": "data.csv", "labels": "labels", "types": {"text": "text"}, "test_fraction": 0, "folds": 2}
    spec = {"name": "topics", "data": data, "layers": [{"kind": "ngrams", "units": 16}], "finetune": {"kind": "linear"}}
    greedy.run(spec)
    asked = greedy.to_label("topics", "data.csv", 30, "next.csv")
    truth = table["topic"][asked["row"]].tolist()
    truth[5] = ""

    browser.get(Path("next.html").absolute().as_uri())
    known = []
    for place, topic in enumerate(truth):
        assert asked["text"][place] in text_of(browser, "fields")
        if place == 12:
            press(browser, "1", Keys.BACKSPACE)
            browser.refresh()
            assert text_of(browser, "count") == "11 of 30 labelled"
        if not topic:
            press(browser, Keys.SPACE)
        elif topic in known:
            press(browser, str(known.index(topic) + 1))
        else:
            press(browser, "/" if known else "", topic, Keys.ENTER)
            known.append(topic)
    assert "last row" in text_of(browser, "card")
    assert browser.title == "Label for models:/topics/1"

    labels = saved(browser)
    assert labels["label"].tolist() == truth
    assert f"'{HOSTILE}" in set(labels["text"])
    assert greedy.plan(spec)["data"]["labelled"] == 29
    assert greedy.run(spec)["champion"] == "models:/topics/2"
    new = messages(40, start=100)
    assert (greedy.predict("topics", new[["text"]])["prediction"] == new["topic"]).mean() > 0.8


def test_tags_start_from_the_suggestion_and_fit_a_phone(browser):
    table = tickets(100).drop(columns=FLAGS)
    table.assign(tags=table["tags"][:60]).to_csv("data.csv", index=False)
    data = {"train": "data.csv", "target": "tags", "test_fraction": 0, "folds": 0}
    greedy.run({"name": "tags", "data": data, "layers": [], "finetune": {"kind": "linear"}})
    suggested = greedy.to_label("tags", "data.csv", 3, "next.csv")["suggested"]
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    )
    browser.get(Path("next.html").absolute().as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    press(browser, Keys.ENTER, "2", "/", "vip", Keys.ENTER, Keys.ENTER)
    first, second, third = saved(browser)["label"]
    assert (first, third) == (suggested[0], "")
    assert set(second.split("|")) == (set(suggested[1].split("|")) - {"none"}) ^ {"late", "vip"}
