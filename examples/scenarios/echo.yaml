# Passes on any server: callspan test examples/scenarios/echo.yaml
name: The echo repeats what is typed
app: echo
turns:
  - say: Hello there
    expect: hello there
  - say: A café opens at 10:30, 你好
    expect:
      words: [café, "10:30", 你好]
      not_words: hello
      delay: 2.5
