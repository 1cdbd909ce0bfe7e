"""What the user can choose: stacks, each of one node or of many."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Input import Catalog, Frames, Studies
from PhaseFlowSlicerLib.Input.SliceSequences import inStacks, sizeOfStack
from PhaseFlowSlicerLib.Output.Result import Result


@dataclass(frozen=True)
class Offer:
    """One stack or cine in the list under Image."""

    name: str
    nodes: tuple[Any, ...]
    """A cine is there by its proxy, where it has one."""
    phases: int
    files: dict[str, str] = field(default_factory=dict)
    """Instance UID by file, if the engine reads it from those, as on the command line."""
    instance: str = ""
    """As in Choices."""

    def holds(self, node: Any, instance: str = "") -> bool:
        """Return whether a node, and any DICOM instance that is named, belong to it."""
        return instance in ("", *self.files.values()) and Nodes.holderOf(node) in map(Nodes.holderOf, self.nodes)


def inScene() -> list[Offer]:
    """Study after study, each with its best stack first."""
    return [offer for study, images in _studies().items() for offer in _offers(study, images)]


def ofStudy(node: Any) -> list[Offer]:
    """Return the stacks of the node's study, the best first."""
    study = Studies.studyOf(node)
    return _offers(study, _studies().get(study, []))


def imagesOfStudy(node: Any) -> list[Any]:
    """Return every image of the node's study, whether or not it is part of a stack."""
    return _studies().get(Studies.studyOf(node), [])


def besides(chosen: Offer) -> list[Offer]:
    """The other single stacks of its study, one of which may be its ES."""
    return [offer for offer in ofStudy(chosen.nodes[0]) if offer.phases == 1 and offer != chosen]


def holding(node: Any, instance: str = "") -> Offer | None:
    """Return the stack that a node belongs to."""
    return next((offer for offer in ofStudy(node) if offer.holds(node, instance)), None) or byGeometry(node)


def byGeometry(node: Any) -> Offer | None:
    """The node's stack, as far as the scene alone tells."""
    study = Studies.studyOf(node)
    return next((offer for offer in _byGeometry(study, _studies().get(study, [])) if offer.holds(node)), None)


def unlistedFiles(node: Any = None) -> list[frozenset[str]]:
    """Of each study that the engine has yet to look through, or only of the node's."""
    groups = _studies().values() if node is None else [imagesOfStudy(node)]
    return [files for files in map(_filesOf, groups) if files and Catalog.listingOf(files) is None]


def hasNoStack(node: Any) -> bool:
    """The engine has looked through the node's study, and found nothing that it would choose."""
    return Catalog.listingOf(_filesOf(imagesOfStudy(node))) == []


def _filesOf(images: list[Any]) -> frozenset[str]:
    return frozenset(path for image in images for path in Catalog.filesOf(image))


def _studies() -> dict[Any, list[Any]]:
    """The scene's images, but for the parts of results."""
    parts = {node for result in Result.all() for node in result.nodes()}
    bare = [sequence for sequence in Nodes.nodesOfClass("vtkMRMLSequenceNode") if not Nodes.proxyOf(sequence)]
    studies: dict[Any, list[Any]] = {}
    for node in (*Nodes.nodesOfClass("vtkMRMLScalarVolumeNode"), *bare):
        if node not in parts and not node.GetHideFromEditors() and Frames.isImage(Nodes.holderOf(node)):
            studies.setdefault(Studies.studyOf(node), []).append(node)
    return studies


def _offers(study: Any, images: list[Any]) -> list[Offer]:
    files = {image: Catalog.filesOf(image) for image in images}
    uids = {path: uid for each in files.values() for path, uid in each.items()}
    listing = Catalog.listingOf(frozenset(uids))
    if not listing:
        return _byGeometry(study, images)
    members = [tuple(image for image in images if not files[image].keys().isdisjoint(each.files)) for each in listing]
    uses, offers = Counter(node for nodes in members for node in nodes), []
    for listed, nodes in zip(listing, members, strict=True):
        own = {path: uids[path] for path in listed.files}
        instance = min(own.values()) if any(uses[node] > 1 for node in nodes) else ""
        [description] = Studies.headerOf(nodes[0], "SeriesDescription")
        offers.append(Offer(", ".join(filter(None, (description, listed.name))), nodes, listed.phases, own, instance))
    return offers + _byGeometry(study, [image for image in images if not files[image]])


def _byGeometry(study: Any, images: list[Any]) -> list[Offer]:
    offers = []
    for holders in inStacks([Nodes.holderOf(image) for image in images], ofOneStudy=study is not None):
        slices, phases = _size(holders)
        name = holders[0].GetName() + (f" and {len(holders) - 1} more" if len(holders) > 1 else "")
        nodes = tuple(Nodes.shownFor(holder) or holder for holder in holders)
        offers.append(((slices > 1 and phases > 1, slices), Offer(name, nodes, phases)))
    if study is not None:
        offers.sort(key=lambda pair: pair[0], reverse=True)
    return [offer for _merit, offer in offers]


def _size(holders: list[Any]) -> tuple[int, int]:
    """Slices and phases."""
    image = holders[0].GetNthDataNode(0) if holders[0].IsA("vtkMRMLSequenceNode") else holders[0]
    slices = image.GetImageData().GetDimensions()[2]
    if not holders[0].IsA("vtkMRMLSequenceNode"):
        return slices * len(holders), image.GetImageData().GetNumberOfScalarComponents()
    if slices == 1 and len(holders) == 1:  # perhaps every image of a stack, one after another
        return sizeOfStack(Frames.framesOf(holders[0]))
    return slices * len(holders), holders[0].GetNumberOfDataNodes()
