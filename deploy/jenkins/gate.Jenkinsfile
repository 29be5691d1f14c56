// A multibranch pipeline that fails a pull request that makes the benchmarks slower.
// It needs perflane on the agent's PATH, a submit token in the credential `perflane-token`, and a
// checkout that holds the target branch.
pipeline {
    agent any
    stages {
        stage('Performance') {
            when { changeRequest() }
            environment {
                PERFLANE_URL = 'https://perflane.example.com'
                PERFLANE_TOKEN = credentials('perflane-token')
            }
            steps {
                // In single quotes it is the shell that reads the variables, so names stay text.
                sh '''
                    rm -rf base perflane.md perflane.xml
                    base=$(git merge-base HEAD "origin/$CHANGE_TARGET")
                    mkdir base && git archive "$base" | tar -x -C base
                    make dist/widgetdb.tgz
                    make -C base dist/widgetdb.tgz
                    perflane submit perf/build.yml --branch="$CHANGE_BRANCH" --author="$CHANGE_AUTHOR" \
                        --revision="$GIT_COMMIT" --binary=dist/widgetdb.tgz \
                        --against="$base" --against-binary=base/dist/widgetdb.tgz \
                        --gate --markdown=perflane.md --junit=perflane.xml
                '''
            }
            post {
                always {
                    junit testResults: 'perflane.xml', allowEmptyResults: true
                    archiveArtifacts artifacts: 'perflane.md', allowEmptyArchive: true
                }
            }
        }
    }
}
