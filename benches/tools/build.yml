# One benchmark for each tool. `WORK` multiplies what each of them does.
project: tools
kind: patch
files: [.]
tasks:
  - name: go
    cmd: cd go && go test -bench . -benchtime 200ms -count 3
    results: {format: go}
  - name: criterion
    cmd: cd criterion && cargo bench --bench spin -- --warm-up-time 0.2 --measurement-time 0.6
    results: {format: criterion}
  - name: google-benchmark
    setup: c++ -O2 spin.cc -lbenchmark -lpthread -o spin
    cmd: ./spin
    results: {format: google-benchmark}
  - name: pytest-benchmark
    cmd: pytest test_spin.py --benchmark-json=out.json
    results: {format: pytest-benchmark, file: out.json}
  - name: hyperfine
    cmd: hyperfine --runs 5 --export-json out.json -n spin 'for i in $(seq $WORK); do seq 10000000; done'
    results: {format: hyperfine, file: out.json}
