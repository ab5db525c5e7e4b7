"""Looking for an order of moves that respects real time, and in which every step fits.

This is the search of Wing and Gong, with Lowe's memory of the positions that it has left. A move
may come next if it began before each of the moves that are left had ended.
"""

import contextlib
import math
import operator
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from wavetank_model.streams.calls import Call
from wavetank_model.streams.context import Context
from wavetank_model.streams.expiry import NEVER, expiry_in
from wavetank_model.streams.machine.hints import Hints
from wavetank_model.streams.machine.moves import Move, moves_of
from wavetank_model.streams.machine.reads import WrongData
from wavetank_model.streams.machine.state import Misfit, State
from wavetank_model.streams.machine.step import Machine


class _Try(NamedTuple):
    steps_per_move: int
    lands_unseen: bool  # whether an append that has no answer, and is in no read, may take effect


_NARROW = _Try(200, lands_unseen=True)
# A paused server leaves dozens of appends unanswered, whose orders are too many to go through.
_NARROWEST = _Try(30, lands_unseen=False)
_FEW_BLIND_MOVES = 12


class Position(NamedTuple):
    done: int  # a bit for each move
    state: State
    guesses: int = 0  # the blind moves and the expiries on the way here
    move: Move | None = None  # that led here
    before: "Position | None" = None


class Found(NamedTuple):
    steps: list[tuple[Move, State]]  # each move, and the state that it met
    last: State
    machine: Machine


class Stuck(NamedTuple):
    """No order gets past this move. The misfit is that of the order that came closest."""

    move: Move
    misfit: Misfit | WrongData


class OutOfSteps(Exception):
    pass


def search(calls: list[Call], context: Context, most_steps: float = math.inf) -> Found | Stuck:
    """Returns an order of the calls that the protocol permits, or else where the search stuck.

    `calls` are all those of some paths, which held nothing before the first.
    """
    moves = moves_of(calls, context.declared)
    # The first tries are narrow and quick. Few servers have two offsets for one place.
    machine, hints = Machine(context, calls, has_aliases=False), Hints(calls, context)
    tries = [_NARROW]
    if sum(move.is_blind for move in moves) > _FEW_BLIND_MOVES:
        tries.insert(0, _NARROWEST)
    for steps_per_move, lands_unseen in tries:
        steps = min(most_steps, steps_per_move * len(moves))
        with contextlib.suppress(OutOfSteps):
            result = _Search(moves, machine, steps, hints, lands_unseen).run()
            if isinstance(result, Found):
                return result
    return _Search(moves, Machine(context, calls, has_aliases=True), most_steps).run()


class _Search:
    def __init__(
        self,
        moves: list[Move],
        machine: Machine,
        most_steps: float,
        hints: Hints | None = None,
        lands_unseen: bool = True,
    ) -> None:
        self._hints, self._lands_unseen = hints, lands_unseen
        self._machine, self._steps_left = machine, most_steps
        # What ends first is tried first, so that a history with no race needs no second try.
        order = sorted(range(len(moves)), key=lambda index: moves[index].end)
        self._moves = [moves[index] for index in order]
        # A set of moves is a number, with a bit for each place in that order.
        bits = {index: 1 << place for place, index in enumerate(order)}
        self._answered = sum(bits[index] for index in order if not moves[index].is_blind)
        follows = _predecessors(moves)
        self._follows = [bits[follows[index]] if index in follows else 0 for index in order]
        by_start = sorted(order, key=lambda index: moves[index].call.start)
        self._starts = [moves[index].call.start for index in by_start]
        # By their number, the moves that began first.
        self._begun = list(accumulate(map(bits.__getitem__, by_start), operator.or_, initial=0))
        self._closest: tuple[tuple[float, ...], Stuck] | None = None

    def run(self) -> Found | Stuck:
        left: set[tuple[int, frozenset[object]]] = set()
        ways = [iter([Position(0, {})])]
        while ways:
            position = next(ways[-1], None)
            if position is None:
                ways.pop()
            elif position.done & self._answered == self._answered:
                return Found(_steps_to(position), position.state, self._machine)
            elif (key := (position.done, frozenset(position.state.values()))) not in left:
                left.add(key)
                ways.append(self._after(position))
        if self._closest is None:  # only the hints stood in the way
            raise OutOfSteps
        return self._closest[1]

    def _after(self, position: Position) -> Iterator[Position]:
        moves, done, state = self._moves, position.done, position.state
        first = moves[next(_places_in(self._answered & ~done))]
        begun = self._begun[bisect_right(self._starts, first.end)] & ~done
        for place in self._ready(begun & self._answered, done):
            move = moves[place]
            states = self._step(position, move, first)
            for each in states:
                yield Position(done | 1 << place, each, position.guesses, move, position)
            if len(states) == 1 and states[0] is state and not _may_close_later(move):
                return  # a move that changes nothing loses nothing by coming now
        guesses = position.guesses + 1
        for each in self._machine.idle(state, first.end):
            yield Position(done, each, guesses, None, position)
        for place in self._ready(begun & ~self._answered, done):
            for each in self._step(position, moves[place], first):
                yield Position(done | 1 << place, each, guesses, moves[place], position)

    def _ready(self, moves: int, done: int) -> list[int]:
        """The places of those that wait for no other move."""
        return [place for place in _places_in(moves) if not self._follows[place] & ~done]

    def _step(self, position: Position, move: Move, first: Move) -> list[State]:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise OutOfSteps
        try:
            states = self._machine.step(position.state, move, first.end)
        except (Misfit, WrongData) as misfit:
            answered = position.done.bit_count() - position.guesses
            closeness = first.end, move is first, -position.guesses, answered
            if not move.is_blind and (not self._closest or closeness > self._closest[0]):
                self._closest = closeness, Stuck(move, misfit)
            return []
        if self._hints and move.kind == "post":
            path, must_be_seen = move.call.path, move.is_blind and not self._lands_unseen
            before = position.state[path]
            return [each for each in states if self._hints.allow(before, each[path], must_be_seen)]
        return states


def _places_in(moves: int) -> Iterator[int]:
    """Yields the index of each bit that is set in `moves`, lowest first."""
    while moves:
        lowest = moves & -moves
        yield lowest.bit_length() - 1
        moves ^= lowest


def _predecessors(moves: list[Move]) -> dict[int, int]:
    """Maps the index of a move to that of the move that must come before it, if there is one.

    Unanswered tries of one POST can stand in for each other, so they are taken in the order of
    their starts. That does not hold where streams expire, since each try renews a TTL differently.
    """
    follows = {index: index - 1 for index, move in enumerate(moves) if move.is_sequel}
    if any(move.kind == "put" and expiry_in(move.call.headers) != NEVER for move in moves):
        return follows
    blind = [index for index, move in enumerate(moves) if move.is_blind and move.kind == "post"]
    latest_try: dict[object, int] = {}
    for index in sorted(blind, key=lambda index: moves[index].call.start):
        call = moves[index].call
        request = call.path, call.exchange.client, call.body, frozenset(call.headers.items())
        if request in latest_try:
            follows[index] = latest_try[request]
        latest_try[request] = index
    return follows


def _may_close_later(move: Move) -> bool:
    """A close gets the same 204 from a closed stream as from the next one at its path."""
    return move.kind == "post" and move.call.succeeded and not move.call.body


def _steps_to(position: Position) -> list[tuple[Move, State]]:
    steps = []
    while position.before:
        if position.move:
            steps.append((position.move, position.before.state))
        position = position.before
    return steps[::-1]
