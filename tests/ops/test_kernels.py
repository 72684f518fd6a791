"""Every kernel set against the NumPy operations in float64."""

import itertools
import math

import numpy as np
import pytest

from stapes.ops import DecodeBatch, Linear, Norm
from stapes.ops.buffers import reserve
from stapes.ops.machine import kernel_sets
from stapes.ops.native import NativeOps, PackedMatrix
from stapes.ops.numpy_ops import NumpyOps
from stapes.ops.spectra import FilterBank

VARIANTS = [(name, precision) for name, precisions in kernel_sets().items() for precision in precisions]
# The error of one rounding, relative to a row's root mean square. A row in int8 peaks near four times that,
# its step is a 127th of the peak, and rounding errs by a step over the root of 12.
ROUNDING = {"f32": 2.0**-22, "bf16": 2.0**-8, "int8": 4 / 127 / math.sqrt(12)}
REFERENCE = NumpyOps()
block_cases = pytest.mark.parametrize(("kernels", "bits"), list(itertools.product(kernel_sets(), (4, 5))))


@pytest.fixture(params=VARIANTS, ids="-".join)
def variant(request):
    return request.param


@pytest.fixture
def ops(variant):
    return NativeOps(*variant, 2)


@pytest.fixture
def rounding(variant):
    # Where weights have 7 bits, their error doubles: 1 + 4 parts of variance in place of 1 + 1.
    seven_bits = variant in (("avx2", "int8"), ("avx512-base", "int8"))
    return ROUNDING[variant[1]] * (math.sqrt(5 / 2) if seven_bits else 1)


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape, dtype=np.float32)


def f64(value):
    if isinstance(value, tuple):
        return type(value)(*map(f64, value))
    return value.astype(np.float64) if isinstance(value, np.ndarray) else value


def indices(*values):
    return np.array(values, np.int32)


def pack_in_groups(ops, matrix, group):
    """Pack with a chosen group. Groups of 32 are not rotated, so a test can pick their exact bytes."""
    if group is None:
        return ops.pack(matrix)
    data = reserve(ops.kernels.packed_bytes(*matrix.shape, group), huge_pages=False)
    ops.kernels.pack(matrix, group, data)
    return PackedMatrix(data, *matrix.shape, group)


def assert_near(found, wanted, sigma):
    """Allow errors of deviation `sigma` at most: none is far out, and together they are no greater."""
    assert found.shape == wanted.shape
    errors = (found - wanted) / (sigma + 2.0**-21 * np.abs(wanted))
    assert np.abs(errors).max() < 6
    assert np.sqrt(np.square(errors).mean()) < 1 + 3 / math.sqrt(2 * errors.size)  # a sample's own spread


def product_sigma(x, matrix, rounding):
    """Return a product's expected error. Both sides are rounded, and so is the sum at each step."""
    depth = x.shape[-1]
    repeats = np.ones(depth)
    if rounding >= ROUNDING["int8"] and depth > 64 and depth % 64:
        # Rotation spreads the last few inputs over a block of 64, whose values and errors then repeat.
        repeats[-(depth % 64) :] = 64 / (depth % 64)
    energy = np.square(x).sum(-1, keepdims=True) * np.square(matrix).sum(-1)
    repeated = (np.square(x) @ repeats)[..., None] * np.square(matrix).sum(-1)
    repeated += np.square(x).sum(-1, keepdims=True) * (np.square(matrix) @ repeats)
    return rounding * np.sqrt(repeated / depth) + 2.0**-24 * np.sqrt(energy)


@pytest.mark.parametrize("depth", [1, 7, 63, 64, 65, 240, 513, 1100])
def test_products_with_partial_tiles(ops, rounding, normal, depth):
    for outputs in (1, 15, 17, 64, 131):
        matrix = normal(outputs, depth)
        layer = Linear(ops.pack(matrix), None)
        for count in (1, 2, 3, 4, 5, 6, 7, 13):
            x = normal(1, count, depth)
            assert_near(ops.linear(x, layer), f64(x) @ f64(matrix).T, product_sigma(x, matrix, rounding))


@pytest.mark.parametrize("count", [1, 97, 401])
@pytest.mark.parametrize("group", [None, 32, 128])
def test_fused_norm_bias_gelu_and_residual(ops, rounding, normal, count, group):
    x, matrix, bias = normal(1, count, 200) * 3 + 1, normal(77, 200) / 8, normal(77)
    norm, residual = Norm(normal(200), normal(200)), normal(1, count, 77)
    found = ops.linear(
        x, Linear(pack_in_groups(ops, matrix, group), bias), norm=norm, gelu=True, residual=residual
    )
    wanted = REFERENCE.linear(f64(x), f64(Linear(matrix, bias)), norm=f64(norm), gelu=True, residual=residual)
    assert_near(
        found, wanted, 1.13 * product_sigma(REFERENCE.norm(x, norm), matrix, rounding)
    )  # GELU's slope


def test_an_outlying_channel_does_not_drown_the_others(ops, rounding, normal):
    x, matrix = normal(1, 8, 384), normal(64, 384)
    x[..., 5] = 60
    # Rounded as it is, this row would err over four times as much.
    found = ops.linear(x, Linear(ops.pack(matrix), None))
    assert_near(found, f64(x) @ f64(matrix).T, product_sigma(x, matrix, rounding))


def test_whole_numbers_that_need_no_rounding_multiply_exactly(ops, variant):
    random, limit = np.random.default_rng(0), 102 if variant == ("avx2", "int8") else 127
    x, matrix = random.integers(-limit, limit + 1, (1, 13, 224)), random.integers(-1, 2, (70, 224))
    x[..., ::32], matrix[:, ::32] = limit, 1  # each group's scale is then exact
    found = ops.linear(x.astype(np.float32), Linear(pack_in_groups(ops, matrix.astype(np.float32), 32), None))
    np.testing.assert_allclose(found, x @ matrix.T, atol=1e-3)


def test_extreme_values_do_not_saturate(ops):
    signs = np.array([[1], [-1]], np.float32) * np.ones(4096, np.float32)
    found = ops.linear(signs[None], Linear(pack_in_groups(ops, signs, 32), None))
    np.testing.assert_allclose(found[0], [[4096, -4096], [-4096, 4096]], rtol=1e-5)


def test_rows_that_rotate_into_extreme_values_do_not_overflow(ops):
    # A lone input spreads evenly over its block, so every product there has the greatest size and one sign.
    lone = np.eye(128, dtype=np.float32) * np.where(np.arange(128) % 3, 1, -1).astype(np.float32)
    found = ops.linear(lone[None], Linear(ops.pack(np.abs(lone)), None))
    np.testing.assert_allclose(found[0], lone, atol=0.02)


@pytest.mark.parametrize("depth", [64, 384, 1280])
def test_a_row_times_itself_does_not_overflow(ops, rounding, normal, depth):
    # No other product of two rows of these lengths has such great partial sums.
    matrix = normal(40, depth)
    matrix[20:, 5] *= 50
    x = np.concatenate([matrix, -matrix])[None]
    found = ops.linear(x, Linear(ops.pack(matrix), None))
    lengths = np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(matrix, axis=-1)
    assert np.abs((found - f64(x) @ f64(matrix).T) / lengths).max() < 2 * rounding + 2.0**-20


def random_blocks(outputs, depth, bits):
    """Return levels, scales of either sign and of many sizes, floors, and the matrix that they stand for."""
    random, blocks = np.random.default_rng(1), (outputs, depth // 32)
    levels = random.integers(0, 1 << bits, (outputs, depth), np.uint8)
    scales = (random.choice([-1, 1], blocks) * random.uniform(0.2, 2, blocks) / (1 << bits)).astype(
        np.float32
    )
    floors = (-scales * random.uniform(0, 1 << bits, blocks)).astype(np.float32)
    return (levels, scales, floors, bits), levels * f64(scales).repeat(32, 1) + floors.repeat(32, 1)


@block_cases
@pytest.mark.parametrize("depth", [32, 96, 256, 416])
def test_blocks_multiply_as_they_are(kernels, bits, depth):
    ops, random = NativeOps(kernels, "int8", 2), np.random.default_rng(0)
    for outputs in (1, 17, 131):
        blocks, matrix = random_blocks(outputs, depth, bits)
        layer = Linear(ops.pack_blocks(*blocks), None)
        for count in (1, 2, 3, 4, 5, 6, 7, 13, 100):
            # Activations that need no rounding leave only the error of the 16-bit factors.
            x = random.integers(-127, 128, (1, count, depth)).astype(np.float32)
            x[..., ::32] = 127
            x *= 2.0 ** random.integers(-3, 4, (1, count, depth // 32)).repeat(32, -1)
            sigma = 2.0**-14 * np.sqrt(np.square(f64(x)).sum(-1, keepdims=True))
            assert_near(ops.linear(x, layer), f64(x) @ matrix.T, sigma)


@block_cases
def test_blocks_with_all_that_is_fused_and_as_an_embedding(kernels, bits, normal):
    ops, (blocks, matrix) = NativeOps(kernels, "int8", 2), random_blocks(77, 224, bits)
    x, bias, residual = normal(1, 9, 224) * 3 + 1, normal(77), normal(1, 9, 77)
    norm, packed = Norm(normal(224), normal(224)), ops.pack_blocks(*blocks)
    found = ops.linear(x, Linear(packed, bias), norm=norm, gelu=True, residual=residual)
    wanted = REFERENCE.linear(f64(x), Linear(matrix, f64(bias)), norm=f64(norm), gelu=True, residual=residual)
    assert_near(found, wanted, product_sigma(REFERENCE.norm(x, norm), matrix, ROUNDING["int8"] / 2))
    tokens, batch, positional = (
        indices([0, 76, 64]),
        DecodeBatch(indices(1), None, None, None),
        normal(4, 224),
    )
    wanted = REFERENCE.embed(tokens, matrix, f64(positional), batch)
    assert_near(ops.embed(tokens, packed, positional, batch), wanted, 2.0**-14)
    x[0, 1, 9] = np.nan
    assert np.isnan(ops.linear(x, Linear(packed, None))[0]).all(axis=1).tolist() == [n == 1 for n in range(9)]


@block_cases
def test_the_greatest_levels_do_not_overflow(kernels, bits):
    ops, top, ones = NativeOps(kernels, "int8", 2), (1 << bits) - 1, np.ones((1, 8), np.float32)
    layer = Linear(ops.pack_blocks(np.full((1, 256), top, np.uint8), ones, 0 * ones, bits), None)
    for count in (2, 14):
        signs = np.resize(np.float32([1, -1]), (1, count, 1))
        np.testing.assert_allclose(ops.linear(signs.repeat(256, -1), layer), signs * 256 * top, rtol=1e-5)


@block_cases
def test_blocks_give_a_row_the_same_bits_in_any_batch_on_any_threads(kernels, bits, normal):
    x, (blocks, _), results = normal(1, 700, 160), random_blocks(70, 160, bits), []
    for threads, count in ((1, 700), (2, 700), (5, 700), (2, 100), (3, 7), (2, 4), (1, 1)):
        ops = NativeOps(kernels, "int8", threads)
        results.append(ops.linear(x[:, -count:], Linear(ops.pack_blocks(*blocks), None)).copy())
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0][:, -result.shape[1] :])


def screened_layer(ops, matrix, screened):
    pieces = np.split(matrix, range(1024, len(matrix), 1024))
    return Linear(ops.pack_screened(pieces, len(matrix), screened, matrix[:screened].mean(axis=0)), None)


@pytest.mark.parametrize("kernels", kernel_sets())
@pytest.mark.parametrize(("depth", "count"), [(64, 1), (200, 7), (384, 13)])
def test_screening_leaves_the_greatest_outputs_and_the_others_exact(kernels, normal, depth, count):
    ops, screened = NativeOps(kernels, "int8", 2), 4032
    # As in a vocabulary, the rows have much in common, and an input favours a few of them.
    matrix = normal(screened + 77, depth) + 3 * normal(depth)
    favoured = np.random.default_rng(1).permutation(np.arange(64, screened))[: 5 * count].reshape(count, 5)
    x = (matrix - matrix.mean(axis=0))[favoured].sum(axis=1)[None] / np.float32(math.sqrt(depth))
    norm = Norm(np.full(depth, 0.1, np.float32), normal(depth) / 100)
    found = ops.linear(x, screened_layer(ops, matrix, screened), norm=norm)[0]

    normed = REFERENCE.norm(f64(x), f64(norm))[0]
    wanted, centred = normed @ f64(matrix).T, f64(matrix) - matrix[:screened].mean(axis=0)
    fine = product_sigma(normed, centred, ROUNDING["int8"])
    best = 64 + np.argsort(wanted[:, 64:screened])[:, -5:]
    assert_near(*(np.take_along_axis(values, best, axis=1) for values in (found, wanted, fine)))
    seven_bits = math.sqrt(5 / 2) * ROUNDING["int8"]
    for ordinary in (slice(64), slice(screened, None)):
        sigma = product_sigma(normed, matrix[ordinary], seven_bits)
        assert_near(found[:, ordinary], wanted[:, ordinary], sigma)
    # Four levels lose an eighth of a normal row's variance.
    spread = np.sqrt(np.square(normed).sum(-1, keepdims=True) * np.square(centred).mean(-1))
    assert_near(found, wanted, 0.37 * spread)


@pytest.mark.parametrize("kernels", kernel_sets())
def test_screening_finds_rows_that_lack_what_the_others_share(kernels, normal):
    # So it is with the commonest words.
    ops, shared, own = NativeOps(kernels, "int8", 2), 40 * normal(384), normal(40_001, 384)
    own -= np.outer(own @ shared, shared) / (shared @ shared)
    apart = np.arange(2000, 2020)
    matrix, x = own + shared, (own[apart] + own[100:120]).astype(np.float32)
    matrix[apart] = own[apart]
    found = ops.linear(x[None], screened_layer(ops, matrix.astype(np.float32), 40_000))[0]
    wanted, sigma = f64(x) @ f64(own[apart]).T, product_sigma(x, own[apart], ROUNDING["int8"])
    assert_near(found[:, apart].diagonal(), wanted.diagonal(), sigma.diagonal())


@pytest.mark.parametrize("kernels", kernel_sets())
def test_a_screened_matrix_embeds_and_keeps_rows_apart(kernels, normal):
    matrix, x, positional = normal(1100, 200) + 2, normal(1, 9, 200), normal(4, 200)
    ops, alone = NativeOps(kernels, "int8", 3), NativeOps(kernels, "int8", 1)
    layer = screened_layer(ops, matrix, 1024)
    tokens = indices([0, 1023, 1024, 1099])
    found = ops.embed(tokens, layer.matrix, positional, DecodeBatch(indices(0), indices(0), indices(0), None))
    assert_near(found, f64(matrix)[tokens] + positional, ROUNDING["int8"])

    x[0, 4, 0] = np.nan
    together = ops.linear(x, layer)[0]
    assert np.isnan(together[4]).all()
    for row in (0, 3, 8):
        np.testing.assert_array_equal(together[row], alone.linear(x[:, row : row + 1], layer)[0, 0])


@pytest.mark.parametrize("kernels", kernel_sets())
@pytest.mark.parametrize(("width", "hop", "frames"), [(400, 160, 1), (400, 160, 149), (42, 5, 17), (7, 7, 3)])
def test_band_powers(kernels, normal, width, hop, frames):
    filters = np.triu(np.tril(np.abs(normal(width // 2 + 1, width // 2 + 1)), 2))[::2]
    bank, signal = FilterBank(normal(width), hop, filters), normal((frames - 1) * hop + width)
    framed = np.lib.stride_tricks.sliding_window_view(f64(signal), width)[::hop]
    wanted = np.square(np.abs(np.fft.rfft(framed * bank.window))) @ filters.T
    for ops in (NativeOps(kernels, "f32", 2), REFERENCE):
        np.testing.assert_allclose(ops.band_powers(signal, bank), wanted, rtol=1e-5, atol=1e-6 * wanted.max())


def test_gelu_is_the_erf_form(ops, variant):
    values = np.concatenate([np.linspace(-9, 9, 1001), [-1e4, 1e4]]).astype(np.float32)
    wanted = np.array([x * math.erfc(-x / math.sqrt(2)) / 2 for x in values.tolist()])
    # Through the bias, which no precision rounds.
    layer = Linear(ops.pack(np.zeros((len(values), 1), np.float32)), values)
    found = ops.linear(np.zeros((1, 1, 1), np.float32), layer, gelu=True)[0, 0]
    np.testing.assert_allclose(found, wanted, rtol=2e-7, atol=3e-7 if variant[1] == "f32" else 1.2e-4)
    plain = Linear(np.zeros((len(values), 1)), f64(values))
    np.testing.assert_allclose(
        REFERENCE.linear(np.zeros((1, 1, 1)), plain, gelu=True)[0, 0], wanted, atol=3e-7
    )


def test_a_row_that_is_not_finite_stays_so_and_stays_alone(ops, normal):
    x = normal(1, 3, 64)
    x[0, 1, 9] = np.nan
    found = ops.linear(x, Linear(ops.pack(normal(20, 64)), None))
    assert np.isnan(found[0, 1]).all()
    assert np.isfinite(found[0, [0, 2]]).all()


@pytest.mark.parametrize(("count", "stride"), [(1, 1), (10, 1), (10, 2), (11, 2)])
def test_convolution(ops, rounding, normal, count, stride):
    x, matrix, bias = normal(2, count, 80), normal(50, 240) / 16, normal(50)
    wanted = REFERENCE.conv(f64(x), f64(Linear(matrix, bias)), stride=stride)
    assert_near(ops.conv(x, Linear(ops.pack(matrix), bias), stride=stride), wanted, 2 * rounding)


@pytest.mark.parametrize("width", [3, 16, 77, 384])
def test_norm(ops, normal, width):
    x, norm = normal(2, 70, width) + 2, Norm(normal(width), normal(width))
    np.testing.assert_allclose(ops.norm(x, norm), REFERENCE.norm(f64(x), f64(norm)), atol=2e-5)


@pytest.mark.parametrize("group", [None, 32])
def test_embedding_reads_packed_rows(ops, rounding, normal, group):
    table, positional = normal(150, 72), normal(20, 72)
    tokens, batch = indices([0, 149, 64], [7, 7, 63]), DecodeBatch(indices(0, 17), None, None, None)
    wanted = REFERENCE.embed(tokens, f64(table), f64(positional), batch)
    assert_near(
        ops.embed(tokens, pack_in_groups(ops, table, group), positional, batch), wanted, 1.5 * rounding
    )


def attention_sigma(wanted, heads, rounding):
    """Queries, keys, probabilities and values are each rounded, the last to 7 bits in some sets.

    A head that attends to few keys averages less away: its result is larger, and so is its error.
    """
    by_head = wanted.reshape(*wanted.shape[:2], heads, -1)
    size = np.maximum(np.sqrt(np.square(by_head).mean(-1)), wanted.std(axis=(1, 2), keepdims=True))
    return 3 * rounding * np.repeat(size, by_head.shape[-1], axis=-1)


@pytest.mark.parametrize(("heads", "size"), [(1, 64), (3, 10), (2, 80)])
@pytest.mark.parametrize("length", [1, 5, 64, 65, 129, 300])
def test_attention(ops, rounding, normal, heads, size, length):
    qkv = normal(2, length, 3 * heads * size)
    for key_bias, more in ((None, None), (normal(length + 9), normal(9, 2 * heads * size))):
        wanted = REFERENCE.attention(f64(qkv), heads, key_bias, more)
        assert_near(
            ops.attention(qkv, heads, key_bias, more), wanted, attention_sigma(wanted, heads, rounding)
        )


def test_attention_to_one_overwhelming_key(ops, rounding, normal):
    qkv, bias = normal(1, 300, 192), np.zeros(300, np.float32)
    for key in (0, 140, 299):
        bias[:], bias[key] = -200, 200
        wanted = np.broadcast_to(f64(qkv)[:, key : key + 1, 128:], (1, 300, 64))
        assert_near(ops.attention(qkv, 1, bias), wanted, 2 * rounding)


@pytest.mark.parametrize("alike", [2, 5, 9, 30, 64, 128])
def test_even_attention_to_the_greatest_values_does_not_overflow(ops, rounding, alike):
    qkv = np.zeros((1, 256, 192), np.float32)
    qkv[0, :, 128:] = np.outer(np.repeat([1, -1], 128), np.resize([1, -1], 64))
    bias = np.where(np.arange(256) < alike, 0, -200).astype(np.float32)
    wanted = np.broadcast_to(f64(qkv)[:, :1, 128:], (1, 256, 64))
    assert_near(ops.attention(qkv, 1, bias), wanted, 2 * rounding)


@pytest.mark.parametrize("length", [1, 70, 300])
def test_one_heads_weights(ops, rounding, normal, length):
    kv, bias, query = normal(1, length, 240), normal(length), normal(7, 120)
    cache, reference = ops.store_kv(kv, 3, bias, None, 1), REFERENCE.store_kv(f64(kv), 3, bias, None, 1)
    for head in range(3):
        wanted = REFERENCE.attention_weights(f64(query), 3, head, reference, 1)
        assert_near(ops.attention_weights(query, 3, head, cache, 1), wanted, 2 * rounding * wanted)


def test_rows_attend_to_their_own_windows(ops, rounding, normal):
    cache, reference = ops.cross_kv_cache(3, 200, 128, 2), {}
    for window, length in enumerate((200, 3, 77)):
        kv, bias = normal(1, length, 256), normal(length)
        ops.store_kv(kv, 2, bias, cache, window)
        REFERENCE.store_kv(f64(kv), 2, bias, reference, window)
    batch = DecodeBatch(None, indices(2, 0, 0, 0, 0, 0, 0, 0, 1, 0), None, None)
    for count in (1, 3):
        query = normal(10, count, 128)
        wanted = REFERENCE.cross_attention(f64(query), 2, batch, reference)
        found = ops.cross_attention(query, 2, batch, cache)
        assert_near(found, wanted, attention_sigma(wanted, 2, rounding))


@pytest.mark.parametrize(("heads", "size"), [(3, 64), (2, 21)])
def test_causal_attention_follows_the_indirection(ops, variant, normal, heads, size):
    width, sigma = heads * size, 2 * ROUNDING["f32" if variant[1] == "f32" else "bf16"]
    cache, reference = ops.self_kv_cache(3, 30, width), np.zeros((3, 30, 2 * width))
    indirection = np.full((3, 30), 1, np.int32)
    prompt, batch = normal(1, 19, 3 * width), DecodeBatch(indices(0), None, indices(1), indirection)
    wanted = REFERENCE.self_attention(f64(prompt), heads, batch, reference)
    assert_near(ops.self_attention(prompt, heads, batch, cache), wanted, sigma)
    assert_near(ops.self_attention(prompt, heads, batch, None), wanted, sigma)

    random, slots = np.random.default_rng(1), indices(0, 1, 2)
    for position in range(19, 30):
        indirection[:] = indirection[random.integers(3, size=3)]
        indirection[:, position] = slots
        qkv, batch = normal(3, 1, 3 * width), DecodeBatch(indices(*[position] * 3), None, slots, indirection)
        wanted = REFERENCE.self_attention(f64(qkv), heads, batch, reference)
        assert_near(ops.self_attention(qkv, heads, batch, cache), wanted, sigma)


def test_topk_logsumexp(ops, normal):
    values = normal(4, 1003) * 10
    values[1, ::2] = values[2, 500:] = -np.inf
    values[3, [7, 900]] = 99
    spans = indices(
        [[0, 1003], [5, 5]], [[3, 700], [700, 704]], [[1, 501], [500, 1003]], [[0, 1003], [1002, 1003]]
    )
    found, wanted = ops.topk_logsumexp(values, spans, 6), REFERENCE.topk_logsumexp(f64(values), spans, 6)
    np.testing.assert_allclose(found.log_sums, wanted.log_sums, rtol=1e-6)
    np.testing.assert_array_equal(found.top_values, wanted.top_values)
    np.testing.assert_array_equal(found.top_columns, wanted.top_columns)
    assert found.top_columns[3, 0, :2].tolist() == [7, 900]


def test_the_bandwidth_probe_reads_every_value(ops):
    assert ops.kernels.probe_bandwidth(np.arange(1001, dtype=np.float32)) == 500_500


def test_a_row_is_the_same_in_any_batch_on_any_threads(variant, normal):
    x, matrix, norm, kv = (
        normal(1, 700, 130),
        normal(70, 130),
        Norm(normal(130), normal(130)),
        normal(1, 150, 140),
    )
    results = []
    for threads, count in ((1, 700), (2, 700), (5, 700), (2, 100), (3, 7), (1, 1)):
        ops = NativeOps(*variant, threads)
        query = ops.linear(x[:, -count:], Linear(ops.pack(matrix), None), norm=norm, gelu=True)
        cache = ops.store_kv(kv, 2, None, None, 0)
        results.append(ops.cross_attention(query, 2, DecodeBatch(None, indices(0), None, None), cache).copy())
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0][:, -result.shape[1] :])


@pytest.mark.parametrize("threads", [8, 64])
def test_work_is_shared_among_many_threads_behind_few_barriers(normal, threads):
    ops, width, heads = NativeOps(next(iter(kernel_sets())), "int8", threads), 1280, 20
    layer, audio = Linear(ops.pack(normal(width, width)), None), normal(1, 600, width)
    cache = ops.store_kv(normal(1, 130, 2 * width), heads, None, None, 0)
    batch = DecodeBatch(indices(0), indices(0), indices(0), None)
    for work, most_barriers, least_tasks in (
        (lambda: ops.linear(audio, layer), 2, 2 * threads),
        (lambda: ops.cross_attention(audio, heads, batch, cache), 1, 2 * threads),
        (lambda: ops.linear(audio[:, :1], layer), 1, min(threads, heads)),
        (lambda: ops.cross_attention(audio[:, :1], heads, batch, cache), 1, heads),
    ):
        barriers, tasks, _, _ = ops.kernels.measure_work_span(work)
        assert 1 <= barriers <= most_barriers
        assert tasks >= least_tasks


def test_recorded_calls_read_their_inputs_anew(ops, normal):
    layer = Linear(ops.pack(normal(64, 64) / 8), None)

    def twice(x):
        return lambda: ops.linear(ops.linear(ops.linear(x, layer), layer, gelu=True), layer, residual=x)

    inputs = [normal(3, 1, 64), normal(4, 1, 64)]
    replays = [ops.record(twice(x)) for x in inputs]
    for x, replay in [*zip(inputs, replays, strict=True)] * 2:
        x[:] = normal(*x.shape)
        np.testing.assert_array_equal(replay(), twice(x)())


def test_sizes_and_indices_are_checked_before_a_kernel_runs(ops, normal):
    matrix, x, indirection = ops.pack(normal(10, 64)), normal(1, 1, 64), np.zeros((2, 4), np.int32)
    cross_kv, self_kv, zero = ops.cross_kv_cache(2, 10, 64, 1), ops.self_kv_cache(2, 4, 64), indices(0)
    (levels, scales, floors, _), _ = random_blocks(10, 64, 4)
    refusals = {
        "number of bits is 6": lambda: ops.pack_blocks(levels, scales, floors, 6),
        "whole blocks of 32": lambda: ops.pack_blocks(levels[:, :40].copy(), scales, floors, 4),
        "height of the floors": lambda: ops.pack_blocks(levels, scales, floors[1:], 4),
        "a floor is not finite": lambda: ops.pack_blocks(levels, scales, floors + np.inf, 4),
        "packed matrix is": lambda: ops.linear(x, Linear(matrix._replace(group=32, bits=5), None)),
        "size of the packed matrix": lambda: ops.linear(
            x, Linear(matrix._replace(data=matrix.data[:-4]), None)
        ),
        "size of the bias": lambda: ops.linear(x, Linear(matrix, normal(9))),
        "input's width": lambda: ops.linear(normal(1, 1, 63), Linear(matrix, None)),
        "norm's gain": lambda: ops.norm(x, Norm(normal(63), normal(64))),
        "an id is 10": lambda: ops.embed(
            indices([10]), matrix, normal(4, 64), DecodeBatch(zero, None, None, None)
        ),
        "a position is 4": lambda: ops.embed(
            indices([0]), matrix, normal(4, 64), DecodeBatch(indices(4), None, None, None)
        ),
        "window is too small": lambda: ops.store_kv(normal(1, 99, 128), 1, None, cross_kv, 0),
        "number of keys is 0": lambda: ops.cross_attention(
            x, 1, DecodeBatch(None, zero, None, None), cross_kv
        ),
        "a window is 2": lambda: ops.cross_attention(
            x, 1, DecodeBatch(None, indices(2), None, None), cross_kv
        ),
        "heads must divide": lambda: ops.attention(normal(1, 1, 192), 5, None),
        "a slot in the indirection is -1": lambda: ops.self_attention(
            normal(1, 1, 192), 1, DecodeBatch(zero, None, zero, indirection - 1), self_kv
        ),
        "edge of a span is 65": lambda: ops.topk_logsumexp(x[0], indices([[0, 65]]), 1),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError):
        ops.linear(f64(x), Linear(matrix, None))
