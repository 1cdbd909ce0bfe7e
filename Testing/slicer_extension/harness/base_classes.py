"""Stand-ins for slicer.ScriptedLoadableModule and slicer.i18n."""

import unittest

import slicer


def tr(text):
    return text


def translate(context, text):
    return text


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        name = type(self).__name__.removesuffix("Logic")
        if node := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode"):
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(name)
        node.SetName(name)
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()
