"""The models of the benchmark, each with an example input. They are downloaded by name."""

import torch


def load_minilm():
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return model.eval(), {"input_ids": torch.randint(1000, 20000, (1, 128))}


def load_resnet18():
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return model.eval(), {"x": torch.randn(1, 3, 224, 224)}


def load_distilgpt2():
    """One decoding step, after a prompt of 127 tokens."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    tokens = torch.randint(50000, (1, 128))
    with torch.no_grad():
        cache = model(tokens[:, :-1], use_cache=True).past_key_values
    return model, {"input_ids": tokens[:, -1:], "past_key_values": cache, "use_cache": True}


LOADERS = {"minilm": load_minilm, "resnet18": load_resnet18, "distilgpt2": load_distilgpt2}
