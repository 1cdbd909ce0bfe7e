"""Steps one task at a time from a timer, and shows its progress and its failure."""

import logging
import traceback
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from PhaseFlowCore.errors import InputError
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Panel.Report import withoutFlags
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S, Progress, Task

_BAR_STEPS = 100


class Runner:
    """It owns the progress bar and the labels for the status and for errors."""

    def __init__(self, ui: Any, onStateChanged: Callable[[], None]) -> None:
        self._ui, self._onStateChanged = ui, onStateChanged
        self._task: Task[str] | None = None
        self._stepping = False
        self.hasSucceeded = True
        """Whether the last task ran to its end."""
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.setInterval(round(POLL_INTERVAL_S * 1000))
        self._timer.connect("timeout()", self._step)
        self.say()

    @property
    def busy(self) -> bool:
        """Whether a task is running."""
        return self._task is not None

    def start(self, task: Task[str]) -> None:
        """The task's value is the status to show when it is done."""
        self._task = task
        self._showProgress(Progress(_("Starting")))
        self._onStateChanged()
        self._timer.start()

    def cancel(self) -> None:
        """Close the running task, if there is one."""
        if self._task is not None:
            if not self._stepping:  # a step may run the event loop, in a dialog; it is closed once it returns
                self._task.close()
            self._finish(False, status=_("Cancelled."))

    def say(self, status: str = "", error: str = "") -> None:
        """Show a status or an error, or with neither clear both."""
        for label, text in ((self._ui.statusLabel, status), (self._ui.errorLabel, error)):
            label.text = text
            label.visible = bool(text)
        self._ui.progressRow.visible = self.busy

    def _step(self) -> None:
        task = self._task
        if task is None or self._stepping:
            return
        self._stepping = True
        try:
            progress = next(task)
        except StopIteration as end:
            self._finish(True, status=end.value)
        except Exception as error:
            self._finish(False, error=_explain(error))
        else:
            if task is self._task:
                self._showProgress(progress)
            else:
                task.close()
        finally:
            self._stepping = False
        if self.busy:
            self._timer.start()

    def _finish(self, hasSucceeded: bool, status: str = "", error: str = "") -> None:
        self._task, self.hasSucceeded = None, hasSucceeded
        self.say(status, error)
        self._onStateChanged()

    def _showProgress(self, progress: Progress) -> None:
        self._ui.progressBar.maximum = 0 if progress.fraction is None else _BAR_STEPS  # 0 means "busy"
        self._ui.progressBar.value = round((progress.fraction or 0) * _BAR_STEPS)
        self.say(status=f"{progress.stage[:1].upper()}{progress.stage[1:]}…")


def _explain(error: Exception) -> str:
    # The sentence itself stays out of the log: it may quote a node's name, and that a patient's.
    if isinstance(error, Failure) and error.details:
        logging.error("PhaseFlow: %s", error.details)
    if isinstance(error, Failure | InputError):
        return withoutFlags(str(error))
    logging.error("PhaseFlow: %s", traceback.format_exc())
    if isinstance(error, MemoryError):
        return _("Slicer ran out of memory; close other scenes or programs, or ask for fewer frames.")
    if isinstance(error, OSError) and error.strerror:
        return _("A working file could not be used ({cause}); check Slicer's temporary folder.").format(
            cause=error.strerror
        )
    return _("PhaseFlow met an unexpected error; the application log has the details.")
