from nmn_core import Callback, hookimpl
from nmn_schemas import CallbackSpec, Settings

nmn_interface = 1


class Patience(Settings):
    patience: int = 3


class CsvLog(Callback):
    def on_epoch(self, progress):
        rows = [f"{each['epoch']},{each['loss']}\n" for each in progress.metrics]
        (progress.folder / "log.csv").write_text("".join(["epoch,loss\n", *rows]))
        best_epoch = 1 + progress.scores.index(max(progress.scores))
        if progress.epoch - best_epoch >= self.settings.patience:
            progress.stop()


@hookimpl
def nmn_register(register):
    register(CallbackSpec(name="csv-log", callback=CsvLog, settings=Patience))
