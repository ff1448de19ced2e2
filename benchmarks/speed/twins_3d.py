"""PoseConv3D's SlowOnly and X3D in plain PyTorch. The published ones need MMCV, which must be compiled."""

from collections import OrderedDict

from torch import Tensor, nn

_POINT = (1, 1, 1)
_HALVE = (1, 2, 2)


def conv(
    inputs: int, outputs: int, window: tuple, strides: tuple = _POINT, groups: int = 1, norm: bool = True
) -> nn.Module:
    layers = {"conv": nn.Conv3d(inputs, outputs, window, strides, [n // 2 for n in window], groups=groups, bias=False)}
    return nn.Sequential(OrderedDict(layers | ({"bn": nn.BatchNorm3d(outputs)} if norm else {})))


class Block(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int, first: tuple, strides: tuple, depthwise: bool) -> None:
        super().__init__()
        self.conv1 = conv(inputs, inner, first)
        self.conv3 = conv(inner, outputs, _POINT)
        self.conv2 = (
            conv(inner, inner, (3, 3, 3), strides, inner) if depthwise else conv(inner, inner, (1, 3, 3), strides)
        )
        self.activation = nn.Identity() if depthwise else nn.ReLU(inplace=True)
        self.downsample = nn.Identity() if strides == _POINT else conv(inputs, outputs, _POINT, strides)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv3(self.activation(self.conv2(self.conv1(x).relu_())))
        return y.add_(self.downsample(x)).relu_()


def layer(
    count: int, inputs: int, inner: int, outputs: int, first: tuple, strides: tuple, depthwise: bool
) -> nn.Module:
    later = (Block(outputs, inner, outputs, first, _POINT, depthwise) for _ in range(count - 1))
    return nn.Sequential(Block(inputs, inner, outputs, first, strides, depthwise), *later)


def slow_only() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv1=conv(17, 32, (1, 7, 7)),
            relu=nn.ReLU(inplace=True),
            pool=nn.MaxPool3d((1, 3, 3), 1, (0, 1, 1)),
            layer1=layer(4, 32, 32, 128, _POINT, _HALVE, False),
            layer2=layer(6, 128, 64, 256, (3, 1, 1), _HALVE, False),
            layer3=layer(3, 256, 128, 512, (3, 1, 1), (2, 2, 2), False),
        )
    )


def x3d() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            conv1_s=conv(17, 24, (1, 3, 3), _HALVE, norm=False),
            conv1_t=conv(24, 24, (5, 1, 1), groups=24),
            relu=nn.ReLU(inplace=True),
            layer1=layer(2, 24, 54, 24, _POINT, _HALVE, True),
            layer2=layer(5, 24, 108, 48, _POINT, _HALVE, True),
            layer3=layer(3, 48, 216, 96, _POINT, _HALVE, True),
            conv5=conv(96, 216, _POINT),
            last_relu=nn.ReLU(inplace=True),
        )
    )
