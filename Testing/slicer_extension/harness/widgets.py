"""Stand-ins for the four CTK and qMRML widgets of the panel, with the originals' names, properties and signals."""

from PySide6 import QtUiTools, QtWidgets
from PySide6.QtCore import Property, QObject, Qt, Signal


def stored(kind, name, default, changed=None):
    def write(self, value):
        vars(self)[f"_{name}"] = value
        if changed:
            getattr(self, changed)()

    return Property(kind, lambda self: vars(self).get(f"_{name}", default), write)


def forwarded(kind, child, name):
    return Property(
        kind,
        lambda self: getattr(self, child).property(name),
        lambda self, value: getattr(self, child).setProperty(name, value),
    )


def in_a_row(parent, *children):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = stored(bool, "collapsed", False, "_fold")

    def _fold(self):
        self.setMaximumHeight(22 if self.collapsed else 2**24 - 1)


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = Signal(str)
    currentPath = forwarded(str, "_edit", "text")
    showHistoryButton = stored(bool, "showHistoryButton", True)

    def __init__(self, parent):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(self.currentPathChanged)
        in_a_row(self, self._edit, QtWidgets.QToolButton(text="..."))


class ctkSliderWidget(QtWidgets.QWidget):
    valueChanged = Signal(float)
    value, minimum, maximum, singleStep = (
        forwarded(float, "_box", name) for name in ("value", "minimum", "maximum", "singleStep")
    )
    decimals, suffix = forwarded(int, "_box", "decimals"), forwarded(str, "_box", "suffix")
    pageStep = stored(float, "pageStep", 10.0)

    def __init__(self, parent):
        super().__init__(parent)
        self._slider, self._box = QtWidgets.QSlider(Qt.Orientation.Horizontal), QtWidgets.QDoubleSpinBox()
        self._box.valueChanged.connect(lambda value: self._slider.setValue(round(value)))
        self._box.valueChanged.connect(self.valueChanged)
        in_a_row(self, self._slider, self._box)


class qMRMLSortFilterProxyModel(QObject):
    hiddenNodeIDs = stored("QStringList", "hiddenNodeIDs", [], "_changed")

    def _changed(self):
        self.parent()._update()


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the original, it jumps to a neighbour when its node leaves the scene, and starts afresh after an import.

    Both emit currentNodeChanged. nodeActivated is for a pick, by the user or by setCurrentNode.
    """

    currentNodeChanged = Signal(object)
    nodeActivated = Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    hideChildNodeTypes = stored("QStringList", "hideChildNodeTypes", [])
    noneDisplay = stored(str, "noneDisplay", "None")
    noneEnabled, showHidden = (stored(bool, name, False) for name in ("noneEnabled", "showHidden"))
    addEnabled, removeEnabled = (stored(bool, name, True) for name in ("addEnabled", "removeEnabled"))

    def __init__(self, parent):
        super().__init__(parent)
        self._box, self._filter = QtWidgets.QComboBox(), qMRMLSortFilterProxyModel(self)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._scene, self._observations = None, []
        self._box.currentIndexChanged.connect(lambda _: self.currentNodeChanged.emit(self.currentNode()))
        self._box.activated.connect(lambda _: self.nodeActivated.emit(self.currentNode()))
        in_a_row(self, self._box)

    def setMRMLScene(self, scene):
        for tag in self._observations:
            self._scene.RemoveObserver(tag)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent) if scene else ()
        self._observations = [scene.AddObserver(event, lambda *_: self._update()) for event in events]
        if scene:
            self._observations.append(scene.AddObserver(scene.EndImportEvent, lambda *_: self._rebuild()))
            self._box.addItems([self.noneDisplay] * self.noneEnabled)
            self._update()

    def sortFilterProxyModel(self):
        return self._filter

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData()) if self._box.currentData() else None

    def setCurrentNode(self, node):
        self._update()
        index = self._box.findData(node.GetID()) if node else -1
        picked = index not in (-1, self._box.currentIndex())
        self._box.setCurrentIndex(max(index, 0) if self.noneEnabled else index)
        if picked:
            self._box.activated.emit(index)

    def nodeCount(self):
        return self._box.count() - self.noneEnabled

    def nodeFromIndex(self, index):
        return self._scene.GetNodeByID(self._box.itemData(index + self.noneEnabled))

    def _rebuild(self):
        self._box.model().removeRows(self.noneEnabled, self.nodeCount())
        self._update()

    def _update(self):
        if self._scene.IsImporting():
            return
        nodes = {node.GetID(): node for node in self._scene.GetNodes() if self._accepts(node)}
        for index in reversed(range(self.noneEnabled, self._box.count())):
            if node := nodes.pop(self._box.itemData(index), None):
                self._box.setItemText(index, node.GetName())
            else:
                self._box.removeItem(index)
        for node_id, node in nodes.items():
            self._box.addItem(node.GetName(), node_id)

    def _accepts(self, node):
        return (
            any(map(node.IsA, self.nodeTypes))
            and not any(map(node.IsA, self.hideChildNodeTypes))
            and (self.showHidden or not node.GetHideFromEditors())
            and node.GetID() not in self._filter.hiddenNodeIDs
        )


class UiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for kind in (ctkCollapsibleButton, ctkPathLineEdit, ctkSliderWidget, qMRMLNodeComboBox):
            self.registerCustomWidget(kind)
