<testsuite name="unit">
  <testcase name="first" time="0.5"/>
  <testcase name="second" time="0"><skipped/></testcase>
</testsuite>
