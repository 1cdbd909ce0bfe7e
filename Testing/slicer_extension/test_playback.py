"""The speed of the beat, on a clock of the test's own."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Watching import Clock

from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.playback import Player


def start(browser, monkeypatch):
    player = Player(browser)
    browser.SetPlaybackActive(False)
    monkeypatch.setattr(Clock, "time", SimpleNamespace(monotonic=lambda: player.now))
    browser.SetPlaybackActive(True)
    return player


def beats_a_minute(browser, player, tick_s):
    began, frames = player.now, sum(player.tick(tick_s) for _ in range(round(3 / tick_s)))
    return 60 * frames / browser.GetNumberOfItems() / (player.now - began)


def test_a_result_keeps_time_on_a_fast_and_on_a_slow_machine(app, monkeypatch):
    scenes.choose(app, frames=12)
    result = scenes.synthesize(app)
    for tick_s in (0.05, 0.12, 0.21):
        assert beats_a_minute(result.browser, start(result.browser, monkeypatch), tick_s) == pytest.approx(60, abs=2)
        shown = result.node("cine").GetNthDataNode(result.browser.GetSelectedItemNumber())
        np.testing.assert_array_equal(scenes.voxels(result.proxy("cine")), scenes.voxels(shown))


def test_a_loaded_cine_keeps_time_and_obeys_the_play_bar(app, monkeypatch):
    cine = scenes.phantom_cine()
    browser = Nodes.browserOfProxy(scenes.choose(app, replace(cine, voxels=np.tile(cine.voxels, 3), heart_rate=50)))
    player = start(browser, monkeypatch)
    assert beats_a_minute(browser, player, 0.04) == pytest.approx(50, abs=2)
    browser.SetPlaybackRateFps(7.5)
    player = start(browser, monkeypatch)
    assert beats_a_minute(browser, player, 0.04) == pytest.approx(25, abs=2)
    for frame in range(18):  # a script, slower or faster than the beat
        player.now += 0.08
        browser.SetSelectedItemNumber(frame)
        assert browser.GetSelectedItemNumber() == frame
    for waited in np.arange(0.01, 0.3, 0.01):  # the user, once, at any moment
        player = start(browser, monkeypatch)
        app.settle()
        player.now += waited
        browser.SetSelectedItemNumber(frame := (browser.GetSelectedItemNumber() + 1) % 18)
        assert browser.GetSelectedItemNumber() == frame
