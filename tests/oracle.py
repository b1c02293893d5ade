"""The decoder as plainly as it can be written: one hypothesis and one image at a time, from the first symbol.

It shares no code with the library's decoder. The tests check against it, and the benchmark times it.
"""

import math

import torch

SYMBOLS = "&^$ abcdefghijklmnopqrstuvwxyz"


def is_allowed(prefix, symbol):
    if not prefix:
        return symbol == "^"
    if symbol == " ":
        return prefix[-1] not in "^ "
    if symbol == "$":
        return len(prefix) - 1 >= 10 and prefix[-1] != " "
    return symbol not in "^&"


def compute_s0(captioner, image, prefix, permitted):
    """log S0 over the permitted symbols, rerunning the whole prefix."""
    embedded = captioner.embed(torch.tensor([SYMBOLS.index(symbol) for symbol in prefix], dtype=torch.long))
    inputs = torch.cat([image[None], embedded + image if captioner.every_step else embedded])
    logits = captioner.out(captioner.lstm(inputs[:, None])[0][-1, 0])
    return logits[permitted].double().log_softmax(0)


def compute_l0_and_s1(s0, belief, alpha):
    """log L0 and log S1, both (images, symbols)."""
    l0 = (s0 + belief[:, None]).log_softmax(0)
    return l0, (s0 + alpha * l0).log_softmax(1)


@torch.no_grad()
def search_captions(captioner, images, alpha, belief, beam, max_steps, masked):
    """All finished (score, symbols), best first, or else the unfinished. It always runs to the last step."""
    uniform = torch.full((len(images),), -math.log(len(images)), dtype=torch.double)
    live, finished = [(0.0, "", uniform)], []
    for _ in range(max_steps):
        extensions = []
        for score, prefix, prior in live:
            permitted = [n for n, symbol in enumerate(SYMBOLS) if not masked or is_allowed(prefix, symbol)]
            s0 = torch.stack([compute_s0(captioner, image, prefix, permitted) for image in images])
            l0, s1 = compute_l0_and_s1(s0, prior, alpha)
            after = l0 if belief == "cumulative" else compute_l0_and_s1(s0, uniform, alpha)[1].log_softmax(0)
            for n, step, posterior in zip(permitted, s1[0].tolist(), after.T, strict=True):
                extensions.append((score + step, prefix + SYMBOLS[n], posterior))
        best = sorted(extensions, key=lambda extension: -extension[0])[:beam]
        finished += [extension[:2] for extension in best if extension[1].endswith("$")]
        live = [extension for extension in best if not extension[1].endswith("$")]
    return sorted(finished, reverse=True) or [extension[:2] for extension in live]
