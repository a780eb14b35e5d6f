import pytest
import torch
import torch.nn.functional as F

from mpvit_plugins.ops.thread_products import column_sums, linear_by_outputs, linear_by_rows, summed_over_rows

pytestmark = pytest.mark.usefixtures("any_thread_count")
ROWS = [0, 5, 768, 769, 1028]


@pytest.mark.parametrize("rows", ROWS)
def test_summed_over_rows_takes_columns_of_a_wider_matrix(rows):
    a, b = torch.randn(rows, 12, dtype=torch.float64).split([5, 7], 1)
    torch.testing.assert_close(summed_over_rows(a, b), a.T @ b)


@pytest.mark.parametrize("rows", ROWS)
def test_column_sums_count_every_token(rows):
    tokens = torch.randint(-9, 10, (1, rows, 1, 2, 3)).float()
    for view in (tokens, tokens.transpose(3, 4)):
        assert torch.equal(column_sums(view), view.sum((0, 1, 2)).flatten())


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("rows", ROWS)
def test_linear_by_rows_has_the_plain_result_and_gradients(rows, has_bias):
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(1, rows, 5), (7, 5), 7]]
    operands = *leaves[:2], leaves[2] if has_bias else None
    results = linear_by_rows(*operands), F.linear(*operands)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y.square().sum(), leaves[: 2 + has_bias])] for y in results))


@pytest.mark.parametrize("outputs", [1, 6, 7])
@pytest.mark.parametrize("rows", [1, 4])
def test_linear_by_outputs_keeps_their_order(rows, outputs):
    x, weight = torch.randn(rows, 5), torch.randn(outputs, 5)
    torch.testing.assert_close(linear_by_outputs(x, weight), F.linear(x, weight))
