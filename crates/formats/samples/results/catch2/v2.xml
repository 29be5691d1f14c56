<?xml version="1.0" encoding="UTF-8"?>
<Catch name="c2">
  <Group name="c2">
    <TestCase name="sums" tags="[ok]" filename="c.cc" line="11">
      <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="560" clockResolution="46.2381" estimatedDuration="229600">
        <!--All values in nano seconds-->
        <mean value="77.095" lowerBound="76.8446" upperBound="77.8175" ci="0.95"/>
        <standardDeviation value="0.468762" lowerBound="0.0451754" upperBound="0.613247" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
      </BenchmarkResults>
      <BenchmarkResults name="a name that is much too long for its column, so &lt;it> wraps over three lines of the table in all" samples="5" resamples="100" iterations="7" clockResolution="46.2381" estimatedDuration="238315">
        <!--All values in nano seconds-->
        <mean value="6700.74" lowerBound="6684.71" upperBound="6715.91" ci="0.95"/>
        <standardDeviation value="17.5403" lowerBound="10.9768" upperBound="22.4653" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <Section name="large" filename="c.cc" line="13">
        <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="1" clockResolution="46.2381" estimatedDuration="3.34281e+06">
          <!--All values in nano seconds-->
          <mean value="684659" lowerBound="671309" upperBound="710641" ci="0.95"/>
          <standardDeviation value="24380.1" lowerBound="2796.49" upperBound="31241.5" ci="0.95"/>
          <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
        </BenchmarkResults>
        <OverallResults successes="0" failures="0" expectedFailures="0"/>
      </Section>
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="a test case with a name so long that the console has to wrap it onto a second line of the heading" tags="[ok]" filename="c.cc" line="14">
      <BenchmarkResults name="sum 100" samples="5" resamples="100" iterations="293" clockResolution="46.2381" estimatedDuration="230005">
        <!--All values in nano seconds-->
        <mean value="158.561" lowerBound="157.829" upperBound="159.457" ci="0.95"/>
        <standardDeviation value="0.84949" lowerBound="0.414388" upperBound="1.18463" ci="0.95"/>
        <outliers variance="0.16" lowMild="1" lowSevere="0" highMild="1" highSevere="0"/>
      </BenchmarkResults>
      <BenchmarkResults name="path/with/slashes/that/is/too/long/for/its/column" samples="5" resamples="100" iterations="266" clockResolution="46.2381" estimatedDuration="231420">
        <!--All values in nano seconds-->
        <mean value="158.519" lowerBound="157.765" upperBound="159.332" ci="0.95"/>
        <standardDeviation value="0.887317" lowerBound="0.587614" upperBound="1.19896" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <BenchmarkResults name="averyveryveryveryveryveryverylongwordwithoutanybreak" samples="5" resamples="100" iterations="286" clockResolution="46.2381" estimatedDuration="231660">
        <!--All values in nano seconds-->
        <mean value="157.434" lowerBound="157.203" upperBound="157.545" ci="0.95"/>
        <standardDeviation value="0.169491" lowerBound="0.0663636" upperBound="0.222681" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="broken" tags="[bad]" filename="c.cc" line="17">
      <BenchmarkResults name="throws">
        <failed message="no disk"/>
      </BenchmarkResults>
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="wrong" tags="[bad]" filename="c.cc" line="18">
      <BenchmarkResults name="one" samples="5" resamples="100" iterations="2659" clockResolution="46.2381" estimatedDuration="226015">
        <!--All values in nano seconds-->
        <mean value="16.88" lowerBound="16.8626" upperBound="16.8943" ci="0.95"/>
        <standardDeviation value="0.0236356" lowerBound="0.0065572" upperBound="0.0307915" ci="0.95"/>
        <outliers variance="0.16" lowMild="1" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <Expression success="false" type="CHECK" filename="c.cc" line="18">
        <Original>
          1 == 2
        </Original>
        <Expanded>
          1 == 2
        </Expanded>
      </Expression>
      <BenchmarkResults name="two" samples="5" resamples="100" iterations="2754" clockResolution="46.2381" estimatedDuration="220320">
        <!--All values in nano seconds-->
        <mean value="16.7677" lowerBound="16.7297" upperBound="16.7955" ci="0.95"/>
        <standardDeviation value="0.0448173" lowerBound="0.028588" upperBound="0.0589453" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <OverallResult success="false"/>
    </TestCase>
    <OverallResults successes="0" failures="1" expectedFailures="0"/>
    <OverallResultsCases successes="3" failures="1" expectedFailures="0"/>
  </Group>
  <OverallResults successes="0" failures="1" expectedFailures="0"/>
  <OverallResultsCases successes="3" failures="1" expectedFailures="0"/>
</Catch>
