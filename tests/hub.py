import huggingface_hub
import pytest


def reachable(name):
    """The model's name, once its weights have been downloaded. Otherwise skips the test."""
    try:
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the Hugging Face hub is out of reach for {name}: {error}")
    return name
