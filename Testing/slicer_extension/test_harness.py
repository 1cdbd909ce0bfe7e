"""The stand-ins must refuse what Slicer refuses, or the other tests prove little."""

import pytest
import qt
import slicer


def test_widgets_are_as_strict_as_in_pythonqt(app):
    label = app.ui.statusLabel
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(TypeError):
        label.setText(text="keyword")
    with pytest.raises(AttributeError):
        label.invented = 1
    with pytest.raises(AttributeError):
        app.ui.seedSpinBox.value = "7"
    with pytest.raises(ValueError, match="no signal"):
        app.ui.efSlider.connect("valueChanged(int)", print)


def test_errors_in_slots_observers_and_vtk_are_all_noticed(running_slicer):
    with running_slicer.watching() as problems:
        timer, node = qt.QTimer(), slicer.vtkMRMLTableNode()
        timer.setSingleShot(True)
        timer.connect("timeout()", lambda: 1 / 0)
        timer.start()
        running_slicer.until(lambda: not timer.active)
        node.AddObserver("ModifiedEvent", lambda *_: [][0])
        node.Modified()
        node.RemoveColumn(5)
    assert [type(problem) for problem in problems] == [ZeroDivisionError, IndexError, str]
