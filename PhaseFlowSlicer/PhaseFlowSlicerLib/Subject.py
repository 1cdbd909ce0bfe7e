"""The one image that the module is about, with its choices and its result. Every other result is put aside."""

from dataclasses import replace
from typing import Any

from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Choices import OF_ONE_HEART, Choices, appliesTo, loadChoices, saveChoices
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Input import Frames, Offers, Studies
from PhaseFlowSlicerLib.Input.Offers import Offer
from PhaseFlowSlicerLib.Output.Result import Result

_TYPED = ("ef", "rvEf", "pathology", "heartRate", "height", "weight")
"""The choices that hold for every stack of a study."""


class Subject:
    """Mixed into a ScriptedLoadableModuleLogic. All its state is in the scene."""

    getParameterNode: Any

    def choices(self) -> Choices:
        """Return the choices in the scene."""
        return loadChoices(self.getParameterNode())

    def choose(self, **changes: Any) -> None:
        """Change fields of Choices. Another input clears what described the last heart, and brings its own result."""
        choices = self.choices()
        if "input" in changes:
            changes.setdefault("instance", "")
            changes.setdefault("bestOfStudy", False)
            if (changes["input"], changes["instance"]) != (choices.input, choices.instance):
                own = resultsOf(changes["input"], changes["instance"]) if changes["input"] else []
                self._turnTo(changes["input"], changes["instance"], own[-1] if own else None)
        saveChoices(self.getParameterNode(), replace(self.choices(), **changes))

    def result(self) -> Result | None:
        """The one that the panel shows. It is always one of the chosen image's."""
        choices, shown = self.choices(), self.getParameterNode().GetNodeReference("result")
        own = resultsOf(choices.input, choices.instance)
        return next((each for each in own if each.browser is shown), own[-1] if own and choices.input else None)

    def offer(self) -> Offer | None:
        """The chosen stack."""
        choices = self.choices()
        return Offers.holding(choices.input, choices.instance) if choices.input else None

    def pick(self, offer: Offer) -> None:
        """Choose a stack, and show it or its result."""
        self._chooseOffer(offer)
        if (result := self.result()) and result.isWhole():
            self.show(result)
        elif volume := Nodes.shownFor(self.choices().input):
            Views.showVolume(volume)

    def show(self, result: Result) -> None:
        """Turn to a result, arrange the views for it, and play it."""
        self.select(result)
        result.requireWhole()
        _hide(self.choices().mask)  # it would stand still over the beating heart
        Views.showResult(result, self.choices().layout)

    def setLayout(self, name: str) -> None:
        """Choose one of Views.LAYOUTS, and switch to it."""
        self.choose(layout=name)
        Views.setLayout(name)

    def select(self, result: Result) -> None:
        """Turn to a result and its image, and leave the slice views as they are."""
        if result.browser is not self.getParameterNode().GetNodeReference("result") or result != self.result():
            self._turnTo(result.node("input"), result.recipe.choices["instance"], result)

    def follow(self, volume: Any) -> None:
        """Turn to what the user has loaded, or put into the red view."""
        choices = self.choices()
        if result := Result.owning(volume):
            if result in Result.readable():
                self.select(result)
            return
        if choices.input and Nodes.holderOf(choices.input) is Nodes.holderOf(volume):
            return
        study = Studies.studyOf(volume)
        if study is not None and choices.input and study == Studies.studyOf(choices.input):
            self.getParameterNode().SetNodeReferenceID("loaded", volume.GetID())  # for `settle`
        elif Frames.isImage(Nodes.holderOf(volume)):
            self.choose(input=volume, bestOfStudy=study is not None and not resultsOf(volume, ""))
        else:
            self._turnTo(None, "", None)

    def settle(self) -> None:
        """Decide which stack of the study is meant. Loading goes node by node, so `follow` cannot."""
        choices, parameters = self.choices(), self.getParameterNode()
        loaded = parameters.GetNodeReference("loaded")
        if choices.input is None or not (choices.bestOfStudy or loaded):
            return
        if choices.bestOfStudy and Offers.hasNoStack(choices.input):
            self._turnTo(None, "", None)
            return
        offers = Offers.ofStudy(choices.input)
        if not choices.bestOfStudy:
            if Offers.unlistedFiles(choices.input) or Offers.hasNoStack(choices.input):
                return
            offers = [offer for offer in offers if offer.holds(loaded)]
        parameters.SetNodeReferenceID("loaded", None)
        if offers and not (offers[0].holds(choices.input) and offers[0].instance == choices.instance):
            self._chooseOffer(offers[0])
            kept = {name: getattr(choices, name) for name in _TYPED if not self.result()}
            self.choose(bestOfStudy=choices.bestOfStudy, **kept)

    def showOnlyItsResult(self) -> None:
        """Put every other result aside."""
        result = self.result()
        for other in Result.readable():
            if other != result:
                Overlays.putAside(other)
        if result:
            Overlays.bringOn(result)

    def _chooseOffer(self, offer: Offer) -> None:
        """By the node that its results were made from, if there are any."""
        known = [each.node("input") for each in Result.readable()] + [self.choices().input]
        node = next((node for node in known if node and offer.holds(node)), offer.nodes[len(offer.nodes) // 2])
        self.choose(input=node, instance=offer.instance)

    def _turnTo(self, node: Any, instance: str, result: Result | None) -> None:
        parameters, earlier = self.getParameterNode(), self.choices()
        if SceneFormat.isNewer(parameters):
            return
        _hide(earlier.mask)
        ofHeart = {name: getattr(Choices(), name) for name in OF_ONE_HEART}
        if result:
            for each in (*resultsOf(node, instance), result):  # so a synthesis leaves a measurement's discards alone
                job, made = each.job, each.recipe.choices
                ofHeart |= {name: made[name] for name in OF_ONE_HEART if name in made and appliesTo(job, name)}
            ofHeart["es"] = result.node("es")
            ofHeart["mask"] = result.node("mask")
        saveChoices(parameters, replace(earlier, input=node, instance=instance, bestOfStudy=False, **ofHeart))
        parameters.SetNodeReferenceID("result", result.browser.GetID() if result else None)
        parameters.SetNodeReferenceID("loaded", None)
        self.showOnlyItsResult()


def resultsOf(node: Any, instance: str) -> list[Result]:
    """For None, those whose input has been deleted."""
    holder = node and Nodes.holderOf(node)
    return [
        each
        for each in Result.readable()
        if ((source := each.node("input")) and Nodes.holderOf(source)) is holder
        and each.recipe.choices["instance"] == instance
    ]


def _hide(mask: Any) -> None:
    if mask is not None:
        mask.SetDisplayVisibility(False)
