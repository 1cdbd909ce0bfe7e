"""PySide6 objects, made as strict as Slicer's PythonQt.

Qt properties are attributes and hide their getters, a widget takes no new attribute, calls take no keyword, and a
signal is named by a signature that must exist.
"""

import inspect
import types

import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

from Testing.slicer_extension.harness import widgets


class Wrapped:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        if not shiboken6.isValid(target := self._target):
            raise ValueError(f"Trying to use '{name}' of a destroyed object")
        name = "objectName" if name == "name" else name
        if target.metaObject().indexOfProperty(name) >= 0:
            value = target.property(name)
            return tuple(value) if isinstance(value, list) else value
        if not callable(method := getattr(target, name)):
            raise AttributeError(f"{name} is neither a property nor a method")
        return lambda *arguments: wrap(method(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        if not shiboken6.isValid(self._target):
            raise AttributeError(f"Trying to set property '{name}' on a destroyed object")
        meta = self._target.metaObject()
        if meta.indexOfProperty(name) < 0:
            raise AttributeError(
                f"'{name}' does not exist on {meta.className()}, and C++ objects take no new attributes"
            )
        allowed = {"bool": bool, "int": int, "double": int | float, "QString": str, "QStringList": list | tuple}
        kind = meta.property(meta.indexOfProperty(name)).typeName()
        if not isinstance(value, allowed[kind]) or not self._target.setProperty(name, value):
            raise AttributeError(f"Property '{name}' of type '{kind}' does not accept {value!r}")

    def connect(self, signature, callback):
        signature = signature.replace("vtkMRMLNode*", "PyObject")
        if self._target.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{self._target.metaObject().className()} has no signal {signature}")
        name, _, parameters = signature.rstrip(")").partition("(")
        count = min(len(parameters.split(",")) if parameters else 0, len(inspect.signature(callback).parameters))
        signal = getattr(self._target, name)
        signal = signal[bool] if signature == "clicked(bool)" else signal  # PySide would drop its optional argument
        signal.connect(lambda *arguments: callback(*arguments[:count]))
        return True


def wrap(value):
    if isinstance(value, list):
        return tuple(map(wrap, value))
    return Wrapped(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value._target if isinstance(value, Wrapped) else value


class _WrappedClass:
    def __init__(self, make, **statics):
        self._make = make
        vars(self).update(statics)

    def __call__(self, *arguments):
        return wrap(self._make(*map(unwrap, arguments)))


def _as_in_qt5(event):
    return types.SimpleNamespace(pos=event.position().toPoint, button=event.button)


class _Shell(QtWidgets.QWidget):
    """Hands its events to a subclass of `qt.QWidget`."""

    def paintEvent(self, event):
        self.owner.paintEvent(event)

    def mousePressEvent(self, event):
        self.owner.mousePressEvent(_as_in_qt5(event))

    def mouseReleaseEvent(self, event):
        event.accept()

    def mouseDoubleClickEvent(self, event):
        self.owner.mouseDoubleClickEvent(event)

    def mouseMoveEvent(self, event):
        self.owner.mouseMoveEvent(_as_in_qt5(event))


class QWidget(Wrapped):
    """To be subclassed. A Python subclass does take new attributes."""

    def __init__(self):
        super().__init__(_Shell())
        self._target.owner = self

    def __setattr__(self, name, value):
        is_property = self._target.metaObject().indexOfProperty(name) >= 0
        (Wrapped if is_property else object).__setattr__(self, name, value)


def _painter(widget):
    return QtGui.QPainter(unwrap(widget))


def make_qt_module(dialogs):
    """Only what the extension and `slicer.util.loadUI` use."""
    qt = types.ModuleType("qt")
    qt.QTimer = _WrappedClass(QtCore.QTimer, singleShot=QtCore.QTimer.singleShot)
    qt.QFile = _WrappedClass(QtCore.QFile, ReadOnly=QtCore.QFile.OpenModeFlag.ReadOnly)
    qt.QUiLoader = _WrappedClass(widgets.UiLoader)
    qt.QWidget, qt.QApplication, _painter.Antialiasing = QWidget, QtWidgets.QApplication, QtGui.QPainter.Antialiasing
    qt.QPainter, qt.QSizePolicy = _painter, QtWidgets.QSizePolicy
    for name in ("Qt", "QEvent", "QPoint", "QPointF", "QRectF", "QUrl"):
        setattr(qt, name, getattr(QtCore, name))
    for name in ("QBrush", "QColor", "QFont", "QIcon", "QPainterPath", "QPen"):
        setattr(qt, name, getattr(QtGui, name))
    qt.QToolTip = types.SimpleNamespace(showText=lambda point, text, widget: setattr(dialogs, "tip", text))
    qt.QDesktopServices = types.SimpleNamespace(openUrl=dialogs.browse)
    qt.QMessageBox = QtWidgets.QMessageBox
    qt.QFileDialog = types.SimpleNamespace(
        getOpenFileName=lambda parent, title, folder, name_filter: dialogs.path,
        getExistingDirectory=lambda parent, title: dialogs.path,
    )
    return qt
