#!/usr/bin/env python3
"""A PyTorch prototype of the default method: the floor for quality, the peer for speed.

    auto_torch.py NOISY.npy OUT.npy [--steps 3000] [--sigma S] [--ct]

One grey image, sides divisible by 4. --sigma assumes white noise of that standard deviation;
without it the noise is estimated. --ct takes values as HU and fits on the body alone.
"""

import argparse
import json
import time
from itertools import pairwise

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

CROP = 48
BINOMIAL = torch.tensor([1.0, 4, 6, 4, 1]) / 16
BLUR = torch.outer(BINOMIAL, BINOMIAL)[None, None]


def estimate_noise(image: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 16 x 16 power spectrum of mean 1 and a per-pixel sigma, from the flattest patches."""
    side, stride, flat_share = 16, 4, 0.35
    taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
    window = np.outer(taper, taper)
    ramp = np.arange(side) - (side - 1) / 2
    planes = np.stack(np.broadcast_arrays(1.0, ramp[:, None], ramp)) * window
    patches = sliding_window_view(image, (side, side))[::stride, ::stride] * window
    trend = np.einsum("abij,kij->abk", patches, planes) / (planes**2).sum((1, 2))
    patches -= np.einsum("abk,kij->abij", trend, planes)
    power = np.abs(np.fft.fft2(patches)) ** 2 / (window**2).sum()

    radius = np.hypot(*np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side)))
    low = power[..., (radius > 0) & (radius < 0.13)].mean(-1)
    middle = power[..., (radius >= 0.2) & (radius < 0.45)].mean(-1) + 1e-9
    usable = sliding_window_view(valid, (side, side))[::stride, ::stride].all((2, 3))
    flat = usable & (low / middle <= np.quantile((low / middle)[usable], flat_share))
    spectrum = (power[flat] / middle[flat][:, None, None]).mean(0)

    def spread(values: np.ndarray) -> np.ndarray:
        near, far = (ndimage.gaussian_filter(values, width) for width in (4, 16))
        return np.asarray(near + 0.05 * far)

    level = np.log(middle)
    level = (spread(level * flat) + 1e-6 * level[flat].mean()) / (spread(flat * 1.0) + 1e-6)
    grid = np.meshgrid(
        *((np.arange(n) - (side - 1) / 2) / stride for n in image.shape), indexing="ij"
    )
    variance = (
        np.exp(ndimage.map_coordinates(level, grid, order=1, mode="nearest")) * spectrum.mean()
    )
    return spectrum / spectrum.mean(), np.sqrt(variance)


class SmallNet(nn.Module):
    """A three-level U-Net that sees the image's detail and local mean, and adds to that mean."""

    def __init__(self, widths: tuple[int, ...] = (24, 32, 48)) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2, True))

        self.encode = nn.ModuleList(
            nn.Sequential(conv(inputs, width, 2 if i else 1), conv(width, width))
            for i, (inputs, width) in enumerate(pairwise((2, *widths)))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(below, width, 1) for width, below in pairwise(widths))
        self.decode = nn.ModuleList(conv(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 1, 3, 1, 1)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.zeros_(module.bias)
        self.head.weight.data *= 0.1

    def forward(self, image: Tensor) -> Tensor:
        mean = F.conv2d(F.pad(image, (2,) * 4, mode="replicate"), BLUR)
        x = torch.cat([image - mean, 0.1 * mean], 1).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):
            skips = []
            for encode in self.encode:
                skips.append(x := encode(x))
            for i in reversed(range(len(self.decode))):
                x = self.decode[i](skips[i] + F.interpolate(self.narrow[i](x), scale_factor=2))
            return mean + self.head(x).float()


def orient(x: Tensor, k: int, undo: bool = False) -> Tensor:
    """One of the square's eight symmetries."""
    flips = [axis for bit, axis in ((1, -1), (2, -2)) if k & bit]
    if not k & 4:
        return x.flip(flips)
    return x.transpose(-1, -2).flip(flips) if undo else x.flip(flips).transpose(-1, -2)


def apply(net: nn.Module, image: Tensor, symmetries: list[int]) -> Tensor:
    padded = F.pad(image, (16,) * 4, mode="reflect")
    with torch.no_grad():
        outputs = [orient(net(orient(padded, k)), k, undo=True) for k in symmetries]
    return torch.stack(outputs).mean(0)[..., 16:-16, 16:-16]


def warps(centres: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Sampling grids for crops that are rotated, mirrored and shrunk by up to 0.6."""
    count = len(centres)
    angle, mirror = rng.uniform(0, 2 * np.pi, count), rng.choice([-1, 1], count)
    reach = CROP / rng.uniform(0.6, 1, count)
    cos, sin = np.cos(angle) * reach, np.sin(angle) * reach
    x = np.stack([cos * mirror, -sin, 2 * centres[:, 1] - shape[1]], 1) / shape[1]
    y = np.stack([sin * mirror, cos, 2 * centres[:, 0] - shape[0]], 1) / shape[0]
    return F.affine_grid(torch.tensor(np.stack([x, y], 1)).float(), (count, 1, CROP, CROP), False)


def denoise(
    noisy: np.ndarray, spectrum: np.ndarray, sigma: np.ndarray, region: np.ndarray, steps: int
) -> np.ndarray:
    rng = np.random.default_rng(0)
    unit, offset = np.median(sigma[region]), noisy.mean()
    image = torch.tensor((noisy - offset) / unit).float()[None, None]
    level = torch.tensor(sigma / unit).float()[None, None]
    kernel = np.fft.fftshift(np.fft.ifft2(np.sqrt(spectrum)).real)
    colour = torch.tensor(np.abs(np.fft.rfft2(kernel, (256, 256)))).float()
    centres = np.argwhere(region)
    net = SmallNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(net.parameters(), betas=(0.9, 0.99), fused=True)
    probe, teacher = 0.5, None

    def noise_crop() -> Tensor:
        top, left = rng.integers(256 - CROP, size=2)
        return field[..., top : top + CROP, left : left + CROP]

    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 2e-3 * min(
            (step + 1) / 50, 1, 2 * (1 - step / steps) + 0.02
        )
        if step % 10 == 0:
            field = torch.fft.irfft2(torch.fft.rfft2(torch.randn(1, 1, 256, 256)) * colour)
        taught = 6 if step >= 0.15 * steps else 0
        if taught and (teacher is None or step % 250 == 0):
            teacher = apply(net, image, [step // 250 % 8, (step // 250 + 5) % 8])

        crops, noises = [], []
        for centre in rng.choice(centres, (8 - taught) // 2):
            top, left = np.clip(centre - CROP // 2, 0, np.array(noisy.shape) - CROP)
            here, k = np.s_[..., top : top + CROP, left : left + CROP], int(rng.integers(8))
            crops.append(orient(image[here], k))
            noises.append(orient(noise_crop() * level[here], k))
        crop, noise = torch.cat(crops), torch.cat(noises)
        inputs = [crop + probe * noise, crop - probe * noise]
        if teacher is not None:
            grid = warps(rng.choice(centres, taught), noisy.shape, rng)
            clean = F.grid_sample(
                teacher.expand(taught, -1, -1, -1), grid, "bicubic", "reflection", False
            )
            scale = F.grid_sample(
                level.expand(taught, -1, -1, -1), grid, "bilinear", "reflection", False
            )
            inputs.append(
                clean
                + scale * torch.cat([orient(noise_crop(), k) for k in rng.integers(8, size=taught)])
            )

        targets = [crop - noise / probe, crop + noise / probe] + ([clean] if taught else [])
        weights = torch.tensor([0.4] * (8 - taught) + [1.0] * taught)
        error = (net(torch.cat(inputs)) - torch.cat(targets))[..., 2:-2, 2:-2]
        optimizer.zero_grad()
        (weights * error.square().mean((1, 2, 3))).mean().backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
    return np.asarray(apply(net, image, list(range(8)))[0, 0].numpy() * unit + offset)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("noisy")
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--sigma", type=float)
    parser.add_argument("--ct", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    noisy = np.load(args.noisy).astype(np.float64)
    start = time.perf_counter()
    valid = ndimage.gaussian_filter(noisy, 2) > -500 if args.ct else np.ones(noisy.shape, bool)
    if args.sigma:
        spectrum, sigma = np.ones((16, 16)), np.full(noisy.shape, args.sigma)
    else:
        spectrum, sigma = estimate_noise(noisy, valid)
    region = ndimage.binary_dilation(ndimage.binary_fill_holes(valid), iterations=4)
    np.save(args.output, denoise(noisy, spectrum, sigma, region, args.steps).astype(np.float32))
    print(
        json.dumps(
            {"sigma": float(np.median(sigma[valid])), "seconds": time.perf_counter() - start}
        )
    )


if __name__ == "__main__":
    main()
