"""CAM++ in PyTorch's own operations, straight from the makers' tensors: nothing is folded or reordered."""

import torch
from torch.nn import functional


class TorchCamPlusPlus(torch.nn.Module):
    def __init__(self, path):
        super().__init__()
        for name, tensor in torch.load(path, map_location="cpu", weights_only=True).items():
            self.register_buffer(name.replace(".", "_"), tensor)

    def embed(self, features):
        return self(torch.from_numpy(features - features.mean(axis=0))[None])[0].numpy()

    def tensors(self, name, *parts):
        return [getattr(self, f"{name}.{part}".replace(".", "_"), None) for part in parts]

    def conv(self, x, name, stride=1, dilation=1):
        weight, bias = self.tensors(name, "weight", "bias")
        convolve = functional.conv2d if weight.ndim == 4 else functional.conv1d
        return convolve(x, weight, bias, stride, int(weight.shape[-1]) // 2 * dilation, dilation)

    def norm(self, x, name):
        return functional.batch_norm(x, *self.tensors(name, "running_mean", "running_var", "weight", "bias"))

    def nonlinear(self, x, name):
        return self.norm(x, f"{name}.batchnorm").relu()

    def res_block(self, x, name, stride):
        y = self.norm(self.conv(x, f"{name}.conv1", (stride, 1)), f"{name}.bn1").relu()
        y = self.norm(self.conv(y, f"{name}.conv2"), f"{name}.bn2")
        if stride > 1:
            x = self.norm(self.conv(x, f"{name}.shortcut.0", (stride, 1)), f"{name}.shortcut.1")
        return (x + y).relu()

    def dense_layer(self, x, name, dilation):
        x = self.conv(self.nonlinear(x, f"{name}.nonlinear1"), f"{name}.linear1")
        x = self.nonlinear(x, f"{name}.nonlinear2")
        segments = functional.avg_pool1d(x, 100, ceil_mode=True)[..., None].expand(-1, -1, -1, 100)
        segments = segments.flatten(2)[..., : x.shape[2]]
        mask = self.conv(x.mean(2, True) + segments, f"{name}.cam_layer.linear1").relu()
        mask = self.conv(mask, f"{name}.cam_layer.linear2").sigmoid()
        return self.conv(x, f"{name}.cam_layer.linear_local", dilation=dilation) * mask

    def forward(self, features):
        x = self.norm(self.conv(features.transpose(1, 2)[:, None], "head.conv1"), "head.bn1").relu()
        for name, stride in (("layer1.0", 2), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
            x = self.res_block(x, f"head.{name}", stride)
        x = self.norm(self.conv(x, "head.conv2", (2, 1)), "head.bn2").relu().flatten(1, 2)
        x = self.nonlinear(self.conv(x, "xvector.tdnn.linear", 2), "xvector.tdnn.nonlinear")
        for block, layers, dilation in ((1, 12, 1), (2, 24, 2), (3, 16, 2)):
            for layer in range(1, layers + 1):
                x = torch.cat([x, self.dense_layer(x, f"xvector.block{block}.tdnnd{layer}", dilation)], 1)
            x = self.conv(
                self.nonlinear(x, f"xvector.transit{block}.nonlinear"), f"xvector.transit{block}.linear"
            )
        x = self.nonlinear(x, "xvector.out_nonlinear")
        x = self.conv(torch.cat([x.mean(2), x.std(2)], 1)[..., None], "xvector.dense.linear")
        return self.norm(x.squeeze(-1), "xvector.dense.nonlinear.batchnorm")
