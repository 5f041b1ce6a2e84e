"""What tells the parser whether a program gives a question's answer."""

from dataclasses import replace
from pathlib import Path

from nmn_core import TrainingSet, load_run
from nmn_core.kit import Teacher
from nmn_schemas import Example, NmnError, Program, Scene

Attempt = tuple[Example, Program]


class SceneReward:
    """Runs the symbolic bodies on the scene graphs: perfect perception."""

    def __init__(self, training: TrainingSet) -> None:
        self.scenes = training.scenes
        self.modules = training.data.installed
        self.teacher = Teacher(self.modules)

    def __call__(self, attempts: list[Attempt]) -> list[bool]:
        images = {example.image for example, _ in attempts}
        scenes = {image: Scene(self.scenes[image]) for image in images if image in self.scenes}
        return [self._is_right(program, scenes.get(example.image), example.answer) for example, program in attempts]

    def _is_right(self, program: Program, scene: Scene | None, answer: str | None) -> bool:
        """A question about "the cube" takes for granted that there is exactly one."""
        truths = self.teacher.execute(program, scene, {})
        singles = (truths[step.inputs[place]] for step in program for place in self.modules[step.module].single)
        return truths[-1] == answer and all(len(objects) == 1 for objects in singles)


class RunReward:
    """Runs a trained model on the images."""

    def __init__(self, training: TrainingSet, path: str) -> None:
        self.run = load_run(Path(path).expanduser(), training.data.config.device)
        if "program" not in self.run.spec.reads or self.run.model.rewrite:
            raise NmnError(f"The model of {path} does not run the dataset's programs. Give a run of nscl or nmn.")
        self.training = training

    def __call__(self, attempts: list[Attempt]) -> list[bool]:
        examples = [replace(example, program=program) for example, program in attempts]
        answers = self.run.answer(examples, self.training.data, self.training.splits)
        return [answer == each.answer for answer, each in zip(answers, examples, strict=True)]
