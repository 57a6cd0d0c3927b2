from senti_ray.settings.loading import load_settings
from senti_ray.settings.space import load_space
from senti_ray.storage.location import Location
from senti_ray.training.history import Epoch
from senti_ray.training.run_directory import RunDirectory
from senti_ray.tuning.search import Search
from senti_ray.tuning.trials import Sweep, Trial
from senti_ray.tuning.winner import find_tied_trials, select_eligible_trials, write_results
from tests.browser import needs_browser, open_page

# Whether any chart's legend intersects its plot area, which is the clip path of the data.
HAS_LEGEND_OVER_DATA = """() => [...document.querySelectorAll("svg")].some((svg) => {
  const legend = svg.querySelector("[id^=legend]")?.getBBox();
  const plot = svg.querySelector("clipPath rect");
  const top = plot.y.baseVal.value, bottom = top + plot.height.baseVal.value;
  return legend && legend.y < bottom && legend.y + legend.height > top;
})"""


def make_trial(number, loss, speed):
    history = [Epoch(1, 0, [1], {"smoothed_loss": loss, "accuracy": 1 - loss}, 0)]
    replicates = [0.001 * number * (-1) ** block for block in range(40)]
    return Trial(
        number, {"network.filters": 8 + number}, "finished", history, None, speed, replicates
    )


@needs_browser
def test_the_page_explains_a_winner_that_the_speed_limit_chose(tmp_path):
    settings = load_settings()
    sweep = Sweep(RunDirectory(Location.from_uri(tmp_path)), settings)
    search = Search(sweep, load_space({"network.filters": [8, 9, 10, 11]}, settings, ()), None)
    results = [(0.2, 100), (0.3, 2000), (0.301, 2000), (0.6, 3000)]
    trials = [make_trial(number, *result) for number, result in enumerate(results)]
    eligible = select_eligible_trials(sweep, trials, min_speed=1000)
    outcome = {"best_trial": eligible[0].number, "tied_trials": find_tied_trials(sweep, eligible)}
    assert outcome == {"best_trial": 1, "tied_trials": [2]}
    write_results(search, trials, eligible[0], outcome | {"inputs": ["a.csv"], "min_speed": 1000})

    with open_page((tmp_path / "sweep.html").as_uri()) as page:
        explanation = page.inner_text("#winner")
        assert "of the trials that score at least 1,000 reviews a second" in explanation
        assert "Trial 0 ranks first overall, but is too slow. The input was a.csv" in explanation
        assert "cannot tell the winner apart from 1 other trial(s): 2." in page.inner_text("#ties")
        cells = page.locator("#leaderboard td:nth-child(2)").all_inner_texts()
        assert cells == ["too slow", "winner", "tied", ""]
        assert page.locator("[id^=legend]").count() == 2
        assert not page.evaluate(HAS_LEGEND_OVER_DATA)
