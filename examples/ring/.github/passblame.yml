tests: tests
requirements: requirements.txt
timeout-minutes: 10
