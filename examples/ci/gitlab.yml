# Runs the release gate, as [tool.wavetank] in pyproject.toml says. Made by `wavetank init`.
# wavetank is not on PyPI. Set the CI/CD variable WAVETANK_SOURCE to its git+https URL, or to a wheel.
wavetank:
  stage: test
  image: python:3.12
  script:
    - 'pip install "${WAVETANK_SOURCE:?set it to the URL or the path of wavetank}"'
    - pip install -e .
    - wavetank gate
  artifacts:
    when: always
    paths:
      - reports/latest
    reports:
      junit: reports/latest/junit.xml
