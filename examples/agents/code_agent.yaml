task: >
  Write a function that finds the smallest prime factor of a number. Use it on 600851475143.
  Answer as {"factor": ...}.
tools: [run_python]
check: {type: rule, expr: 1 < factor < 1000 and 600851475143 % factor == 0}
