"""pytest examples/test_saga.py. It fails for `Checkout`, and passes for the repaired service."""

import pytest
from saga import app, create_bank

import wavetank


@pytest.mark.parametrize("service", ["Checkout", "RepairedCheckout"])
@wavetank.simulation({"localhost:8080": wavetank.Restate(app), "bank.example": create_bank})
async def test_only_a_booked_seat_is_paid_for(sim, service):
    booked = 0
    for seat in "1A", "2B":
        answer = await sim.http.post(f"/{service}/buy", json=seat)
        booked += answer.is_success
    await sim.calm()
    charges = (await sim.http.get("https://bank.example/charges")).json()
    assert charges == booked
