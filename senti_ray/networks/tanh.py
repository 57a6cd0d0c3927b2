"""The tanh of the compiled loops: a minimax fit, within the limit, of

    tanh(x) = x (p0 + p1 x^2 + p2 x^4) / (q0 + q1 x^2 + x^4)

Its error is under 6e-5, and it stays below 1, so a saturated forget gate never grows the cell.
Stored models' scores depend on these values, so they must never change.
"""

TANH_LIMIT = 5.2
TANH_P = 80.35976069022549, 8.122171402580165, 0.05109830626372539
TANH_Q = 80.3785704395769, 34.86178154498316
