<?xml version="1.0" encoding="UTF-8"?>
<Catch2TestRun name="c3" rng-seed="2952717201" xml-format-version="3" catch2-version="3.16.0" filters="[ok]">
  <TestCase name="sums" tags="[ok]" filename="c.cc" line="11">
    <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="396" clockResolution="28.2009" estimatedDuration="140580">
      <!-- All values in nano seconds -->
      <mean value="96.5278" lowerBound="76.6899" upperBound="148.879" ci="0.95"/>
      <standardDeviation value="38.4704" lowerBound="0.290992" upperBound="48.5124" ci="0.95"/>
      <outliers variance="0.787408" lowMild="0" lowSevere="0" highMild="1" highSevere="0"/>
    </BenchmarkResults>
    <BenchmarkResults name="a name that is much too long for its column, so &lt;it> wraps over three lines of the table in all" samples="5" resamples="100" iterations="4" clockResolution="28.2009" estimatedDuration="160880">
      <!-- All values in nano seconds -->
      <mean value="7041" lowerBound="6224.75" upperBound="10213.2" ci="0.95"/>
      <standardDeviation value="1589.36" lowerBound="90.6069" upperBound="1998.17" ci="0.95"/>
      <outliers variance="0.577921" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
    </BenchmarkResults>
    <Section name="large" filename="c.cc" line="13">
      <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="1" clockResolution="28.2009" estimatedDuration="3.2148e+06">
        <!-- All values in nano seconds -->
        <mean value="921333" lowerBound="676618" upperBound="1.13686e+06" ci="0.95"/>
        <standardDeviation value="266688" lowerBound="225556" upperBound="303788" ci="0.95"/>
        <outliers variance="0.77613" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <OverallResults successes="0" failures="0" expectedFailures="0" skipped="false"/>
    </Section>
    <OverallResult success="true" skips="0"/>
  </TestCase>
  <TestCase name="a test case with a name so long that the console has to wrap it onto a second line of the heading" tags="[ok]" filename="c.cc" line="14">
    <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="1" clockResolution="28.2009" estimatedDuration="421735">
      <!-- All values in nano seconds -->
      <mean value="290.6" lowerBound="152.2" upperBound="565.2" ci="0.95"/>
      <standardDeviation value="271.8" lowerBound="4.40908" upperBound="337.237" ci="0.95"/>
      <outliers variance="0.797714" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
    </BenchmarkResults>
    <BenchmarkResults name="path/with/slashes/that/is/too/long/for/its/column" samples="5" resamples="100" iterations="137" clockResolution="28.2009" estimatedDuration="141110">
      <!-- All values in nano seconds -->
      <mean value="153.836" lowerBound="152.228" upperBound="154.847" ci="0.95"/>
      <standardDeviation value="1.54851" lowerBound="0.879319" upperBound="2.04184" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
    </BenchmarkResults>
    <BenchmarkResults name="averyveryveryveryveryveryverylongwordwithoutanybreak" samples="5" resamples="100" iterations="173" clockResolution="28.2009" estimatedDuration="140995">
      <!-- All values in nano seconds -->
      <mean value="161.883" lowerBound="159.602" upperBound="164.732" ci="0.95"/>
      <standardDeviation value="2.68955" lowerBound="1.71508" upperBound="3.41644" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
    </BenchmarkResults>
    <OverallResult success="true" skips="0"/>
  </TestCase>
  <OverallResults successes="0" failures="0" expectedFailures="0" skips="0"/>
  <OverallResultsCases successes="2" failures="0" expectedFailures="0" skips="0"/>
</Catch2TestRun>
