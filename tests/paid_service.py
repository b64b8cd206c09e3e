"""A stand-in for a paid service. It counts its calls in a file, and fails or refuses on demand."""

import asyncio
import os
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pipequant as pq

PRICES = {"planner": 0.25, "solver": 1.0}


class Service:
    def __init__(self):
        self.reset()

    def reset(self):
        self.seconds, self.failing_share, self.most_at_once, self.credit = 0, 0, 10**6, 10**6
        self.refuses = lambda *call: False
        self.at_once = self.peak = self.tries = 0
        self.lock, self.random = threading.Lock(), random.Random(0)

    @contextmanager
    def serving(self, role, *call):
        with self.lock:
            self.tries += 1
            if self.at_once >= self.most_at_once or self.random.random() < self.failing_share:
                raise ConnectionError("429 for key secret")
            if self.credit <= 0 or self.refuses(role, *call):
                raise PermissionError("refused")
            self.credit, self.at_once = self.credit - 1, self.at_once + 1
            self.peak = max(self.peak, self.at_once)
        try:
            yield
        finally:
            with self.lock:
                self.at_once -= 1
        with open("ledger", "a") as ledger:
            ledger.write(f"{role} {call}\n")
        pq.spend(PRICES[role])


SERVICE = Service()


def paid():
    """How often each call was paid for, since it was last asked."""
    lines = Path("ledger").read_text().splitlines() if os.path.exists("ledger") else []
    Path("ledger").write_text("")
    return Counter(lines)


def plan(question, model):
    with SERVICE.serving("planner", model, question):
        time.sleep(SERVICE.seconds)
    return f"plan {model} for {question}"


async def solve(plan, model, example):
    with SERVICE.serving("solver", model, example, plan):
        await asyncio.sleep(SERVICE.seconds)
    return {"answer": example % (model + int(plan.split()[1]))}


def judge(solution):
    return {"accuracy": solution["answer"] > 0}


def steps(planners=(1, 2, 3), solvers=(1, 2, 3)):
    return {"planner": (plan, {"model": list(planners)}), "solver": (solve, {"model": list(solvers)})}


def grid(questions=range(20), pipeline=None, **options):
    options = {"objective": judge, "per_example": True, "out": "t.parquet", **options}
    return pq.grid(pipeline or steps(), questions, **options)
