import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[0, 1, 4], ids=["cpu", "1 device", "4 devices"], scope="session")
def backend(request):
    """The settings that choose each backend."""
    return {"mesh": jax.sharding.Mesh(jax.devices()[: request.param], "x")} if request.param else {}
