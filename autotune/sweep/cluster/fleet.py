"""The cards of a sweep as the driver knows them: which there are, and what each is doing."""

import time
import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from autotune.errors import AutotuneError
from autotune.sweep.cluster.crew import Crew, Order, Starting
from autotune.sweep.cluster.station import CardLost, Opened
from autotune.sweep.task import Task

# How long a sweep waits for its slowest cards before it goes on without them; they may still join.
GRACE_S = 30.0
# How long it waits when it has no card at all.
PATIENCE_S = 300.0
TICK_S = 1.0


@dataclass(eq=False)
class Card:
    """``scale`` is None until the card is calibrated. ``held`` are the tasks that it has not
    answered, and ``then`` takes the reply to its one open order."""

    number: int
    label: str
    opened: Opened
    scale: float | None = None
    workload: object = None
    held: dict[str, Task] = field(default_factory=dict)
    then: Callable[[Any], None] | None = None
    measured: int = 0
    compiled: int = 0
    gone: AutotuneError | None = None

    @property
    def model(self) -> Hashable:
        """Cards of one model share a file of results."""
        device = self.opened.device
        return device.name, device.target, device.limits, self.opened.compiler

    @property
    def name(self) -> str:
        """What is stored of it. The label is not, for it may hold a node's address."""
        return self.opened.device.uuid or f"worker {self.number}"


class Fleet:
    """``kinds`` are those wanted of cuda, hip and cpu; with auto, all are."""

    def __init__(self, crew: Crew, kinds: Collection[str]) -> None:
        self.crew = crew
        self.cards: dict[int, Card] = {}
        self._kinds = kinds
        self._starting: dict[int, str] = {}
        self._orders: list[Order] = []
        self._mustered = False
        self._trouble: tuple[str, AutotuneError] | None = None

    def muster(self) -> None:
        """Wait for the cards that are starting."""
        self.pump(0)
        self.wait_for(lambda: bool(self.alive()))
        self.linger(lambda: bool(self._starting))
        self._mustered = True
        if late := len(self._starting):
            message = f"{late} card(s) are busy or slow to start. They join when they can."
            warnings.warn(message, stacklevel=2)

    def alive(self, model: Hashable = None) -> list[Card]:
        cards = (self.cards[number] for number in sorted(self.cards))
        return [card for card in cards if not card.gone and model in (None, card.model)]

    def send(self, card: Card, then: Callable[[Any], None], method: str, *arguments: Any) -> None:
        assert card.then is None
        card.then = then
        self._orders.append(Order(card.number, method, arguments))

    def call(self, card: Card, method: str, *arguments: Any) -> Any:
        """Wait for the answer. Raises CardLost if the card goes first."""
        answers: list[Any] = []
        while card.then and not card.gone:
            self.pump()
        if not card.gone:
            self.send(card, answers.append, method, *arguments)
        while not (answers or card.gone):
            self.pump()
        if not answers:
            raise CardLost(f"{card.label} is lost.")
        return answers[0]

    def pump(self, timeout_s: float = TICK_S) -> None:
        """Send the orders, and deal with whatever replies arrive."""
        orders, self._orders = self._orders, []
        for number, value in self.crew.exchange(orders, timeout_s):
            card = self.cards.get(number)
            if isinstance(value, Starting):
                self._starting[number] = value.label
            elif card and card.gone:
                continue
            elif isinstance(value, AutotuneError):
                self._drop(number, value)
            elif isinstance(value, Exception):
                raise value
            elif card:
                then, card.then = card.then, None
                assert then
                then(value)
            else:
                assert isinstance(value, Opened)
                self._admit(Card(number, self._starting.pop(number), value))

    def wait_for(self, found: Callable[[], bool]) -> None:
        """Wait until ``found`` sees a card, for as long as any is starting."""
        deadline = time.monotonic() + PATIENCE_S
        while not found():
            if not self._starting or time.monotonic() > deadline:
                raise self._nobody()
            self.pump()

    def linger(self, behind: Callable[[], bool]) -> None:
        deadline = time.monotonic() + GRACE_S
        while behind() and time.monotonic() < deadline:
            self.pump()

    def dismiss(self, card: Card, why: AutotuneError | None = None) -> None:
        """Let a card go. With ``why``, the user hears of it."""
        if why:
            self._drop(card.number, why)
        else:
            card.gone = AutotuneError("Its work is done.")
            self._orders.append(Order(card.number, "close"))

    def _admit(self, card: Card) -> None:
        gpu = card.opened.gpu
        twin = next((other for other in self.alive() if gpu and other.opened.gpu == gpu), None)
        if "auto" not in self._kinds and card.opened.device.spec.split(":")[0] not in self._kinds:
            self.dismiss(card)
        elif twin is None:
            self.cards[card.number] = card
        else:
            shared = AutotuneError(
                f"{twin.label} and {card.label} are one physical GPU, and two workers on it would "
                "spoil each other's times.",
                "Check CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES. Under "
                "Ray, give each GPU to one node, and install the extra ray-hip on AMD nodes.",
            )
            if not self._mustered:
                raise shared
            self._starting[card.number] = card.label  # It comes late, and has timed nothing.
            self._drop(card.number, shared)

    def _drop(self, number: int, why: AutotuneError) -> None:
        card = self.cards.get(number)
        label = card.label if card else self._starting.pop(number)
        if card:
            card.gone = why
        self._trouble = label, why
        self._orders.append(Order(number, "close"))
        if self.alive() or self._starting or isinstance(why, CardLost):
            verb = "is lost" if isinstance(why, CardLost) else "is left out"
            warnings.warn(f"{label} {verb}: {why.cause}", stacklevel=2)

    def _nobody(self) -> AutotuneError:
        if self._starting:
            return AutotuneError(
                f"No card has become free within {PATIENCE_S:g} s.",
                "'ray status' shows what holds them. The same command resumes.",
            )
        if self._trouble is None:
            return AutotuneError(
                f"The Ray cluster has no {' or '.join(sorted(self._kinds))} device.",
                "Check 'ray status', or leave out --device.",
            )
        label, why = self._trouble
        return AutotuneError(
            f"No card is left. The last was {label}: {why.cause}",
            why.remedy or "What was measured is stored, and the same command resumes.",
        )
