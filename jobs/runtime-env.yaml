# For a cluster where only Ray is installed, on Python 3.14. From the root of a checkout:
# ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/score.py ...
working_dir: .
pip:
  packages:
    - -c ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/requirements.lock
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
config:
  setup_timeout_seconds: 1800
