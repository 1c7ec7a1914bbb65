"""From a PyTorch model to a tuned layout. It needs `pip install './python[torch]'`."""

import numpy as np
import torch

import ipusim

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True).eval()
tokens = torch.randn(1, 64, 128)
model = ipusim.from_torch(layer, tokens, input_names=["tokens"], output_names=["encoded"])

print(ipusim.cost(model, tiles=256, by="module"))
tuning = ipusim.tune(model, tiles=256, evaluations=100)
print(tuning)

# The tuned choices change where the work is done, and not what it gives.
expected = {"encoded": layer(tokens).detach().numpy()}
tuned = ipusim.run(model, {"tokens": tokens}, tiles=256, expect=expected, **tuning.options)
assert tuned.cycles == tuning.after.cycles < tuning.before.cycles
print("The tokens lie on", len(np.unique(tuned.tile_of("tokens"))), "tiles.")
