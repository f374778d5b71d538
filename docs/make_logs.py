"""Write the synthetic logs that the manual's page on language models reads, into `logs/`.

They have the fields that lm-evaluation-harness and Inspect write, less the prompts and answers.
"""

import json
from pathlib import Path

import numpy as np

DATE = "2027-01-04T09-30-00.000000"
SKILLS = {"old": 0.5, "new": 0.75}
# Each task's metric, its filters with how lenient they are, and its number of questions.
TASKS = {
    "arc_easy": ("acc", {"none": 1.0}, 600),
    "hellaswag": ("acc", {"none": 0.0}, 800),
    "gsm8k": ("exact_match", {"strict-match": -1.0, "flexible-extract": -0.6}, 300),
}
SUBJECTS, QUESTIONS, EPOCHS = ("algebra", "biology", "law"), 150, 4


def write_harness_logs(folder: Path, random: np.random.Generator) -> None:
    for task, (metric, filters, questions) in TASKS.items():
        ease = random.logistic(size=questions)
        for model, skill in SKILLS.items():
            margins = skill + ease + random.normal(0, 0.7, questions)
            samples = [
                {"doc_id": i, "filter": name, "metrics": [metric], metric: float(x + leniency > 0)}
                for name, leniency in filters.items()
                for i, x in enumerate(margins)
            ]
            path = folder / model / f"samples_{task}_{DATE}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))


def write_inspect_logs(folder: Path, random: np.random.Generator) -> None:
    ease = random.logistic(size=QUESTIONS)
    for model, skill in SKILLS.items():
        samples = [
            {
                "id": i + 1,
                "epoch": epoch + 1,
                "scores": {"match": {"value": "C" if skill + x + random.normal() > 0 else "I"}},
                "metadata": {"subject": SUBJECTS[i % len(SUBJECTS)]},
            }
            for epoch in range(EPOCHS)
            for i, x in enumerate(ease)
        ]
        log = {"version": 2, "status": "success", "eval": {"model": model}, "samples": samples}
        (folder / f"{model}.json").write_text(json.dumps(log))


if __name__ == "__main__":
    write_harness_logs(Path("logs"), np.random.default_rng(0))
    write_inspect_logs(Path("logs"), np.random.default_rng(1))
