# For .github/workflows/: fails a pull request that makes the benchmarks slower.
# It needs perflane on the runner's PATH and a submit token in the secret PERFLANE_TOKEN.
name: performance
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: self-hosted
    steps:
      # The checkout is the pull request merged into its target, so its first parent is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      - name: Build both sides
        run: |
          rm -rf base && mkdir base && git archive HEAD^ | tar -x -C base
          make dist/widgetdb.tgz
          make -C base dist/widgetdb.tgz
      - name: Compare them
        env:
          PERFLANE_URL: https://perflane.example.com
          PERFLANE_TOKEN: ${{ secrets.PERFLANE_TOKEN }}
        run: |
          perflane submit perf/build.yml --branch="$GITHUB_HEAD_REF" --author="$GITHUB_ACTOR" \
            --revision="$GITHUB_SHA" --binary=dist/widgetdb.tgz \
            --against="$(git rev-parse HEAD^)" --against-binary=base/dist/widgetdb.tgz \
            --gate --markdown="$GITHUB_STEP_SUMMARY"
