import pytest

from labkit.course.crossover import bills, crossover_panel


def test_the_paper_figures():
    def ratio(**prices):
        totals = bills(40, **prices)
        return round(totals["mask every turn"][-1] / totals["keep everything"][-1], 2)

    assert (ratio(read=1, write=1), ratio(read=0.1, write=1.25)) == (0.63, 2.78)


@pytest.mark.parametrize(
    "settings, cheapest",
    [
        ({}, "mask in batches"),
        ({"read_percent": 2}, "keep everything"),
        ({"read_percent": 100}, "mask every turn"),
        ({"window": 20_000}, "summarise at 75%"),
    ],
)
def test_each_strategy_is_the_cheapest_somewhere(settings, cheapest):
    panel = crossover_panel()
    for name, value in settings.items():
        panel.controls[name].value = value
    assert panel.figure.description == f"Cheapest: {cheapest}"
