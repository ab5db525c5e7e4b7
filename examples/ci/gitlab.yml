# Add to .gitlab-ci.yml. It assumes that your `test` extra installs wavetank.
wavetank:
  image: python:3.12
  script:
    - pip install '.[test]'
    - wavetank gate
  artifacts:
    when: always
    paths: [reports/latest]
    reports:
      junit: reports/latest/junit.xml
