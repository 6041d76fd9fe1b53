"""The progress lines of a training run."""

from layerprof.training.epochs import Epoch, Trainer


def format_header(trainer: Trainer) -> str:
    """Return the line that describes the model and the data set."""
    config = trainer.config
    test_count = f"{len(trainer.test.labels):,}" if trainer.test else "no"
    parameters = sum(values.size for values in trainer.model.parameters().values())
    return (
        f"{config.model.name}: {parameters:,} parameters, {config.dtype}, {config.impl}; "
        f"{len(trainer.train.labels):,} training and {test_count} test samples"
    )


def format_epoch(row: Epoch, epochs: int) -> str:
    """Return the line for one finished epoch out of `epochs`."""
    line = f"epoch {row.epoch:>{len(str(epochs))}}/{epochs}"
    line += f"  train loss {row.train_loss:.4f}, accuracy {row.train_accuracy:.2%}"
    if row.test_loss is not None:
        line += f"  test loss {row.test_loss:.4f}, accuracy {row.test_accuracy:.2%}"
    return f"{line}  {row.seconds:.1f} s"
