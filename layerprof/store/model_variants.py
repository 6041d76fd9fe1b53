"""The names of the variants of a whole PyTorch model."""

REFERENCE_VARIANT = "torch"  # the model as it stands
CHANNELS_LAST, COMPILE, TUNED = "channels_last", "compile", "tuned"
MODEL_VARIANTS = (REFERENCE_VARIANT, CHANNELS_LAST, COMPILE, TUNED)
