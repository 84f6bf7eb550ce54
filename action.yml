name: ptxfix
description: Check for the bulk copies that cost gigabytes of memory on sm_12x GPUs, or open a pull request that fixes them

inputs:
  command:
    description: "`check` annotates each site and fails while one is open. `pr` opens or updates the pull request."
    default: check
  path:
    description: The file or folder to work on.
    default: .
  args:
    description: More flags for the command, split at white space. Quotes and `$` have no meaning in them.
    default: ""
  sarif-file:
    description: With `check`, where to write SARIF as well.
    default: ""
  token:
    description: With `pr`, a token that can write contents and pull requests.
    default: ${{ github.token }}

outputs:
  url:
    description: With `pr`, the address of the pull request, if there is one.
    value: ${{ steps.pr.outputs.url }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
      with:
        python-version: "3.12"
        update-environment: false

    # -I keeps Python from importing a `venv` or `pip` out of the repository that is being checked.
    - name: Install ptxfix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        COMMAND: ${{ inputs.command }}
      run: |
        case "$COMMAND" in
          check) package="$GITHUB_ACTION_PATH" ;;
          pr) package="${GITHUB_ACTION_PATH}[nvcc]" ;;
          *) echo "::error title=ptxfix::The input 'command' must be 'check' or 'pr'."; exit 2 ;;
        esac
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ptxfix"
        "$RUNNER_TEMP/ptxfix/bin/python" -I -m pip install --quiet "$package"

    - name: Check
      if: inputs.command == 'check'
      shell: bash
      env:
        TARGET: ${{ inputs.path }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        read -r -a args <<< "${ARGS//$'\n'/ }"
        ptxfix="$RUNNER_TEMP/ptxfix/bin/ptxfix"
        if [[ -n "$SARIF_FILE" ]]; then
          "$ptxfix" check --format sarif "${args[@]}" -- "$TARGET" > "$SARIF_FILE" || [[ $? == 1 ]]
        fi
        "$ptxfix" check --format github "${args[@]}" -- "$TARGET"

    - id: pr
      name: Open the pull request
      if: inputs.command == 'pr'
      shell: bash
      env:
        TARGET: ${{ inputs.path }}
        ARGS: ${{ inputs.args }}
        GH_TOKEN: ${{ inputs.token }}
      run: |
        read -r -a args <<< "${ARGS//$'\n'/ }"
        status=0
        url=$("$RUNNER_TEMP/ptxfix/bin/ptxfix" pr --forge github --api-url "$GITHUB_API_URL" "${args[@]}" -- "$TARGET") || status=$?
        echo "$url"
        if [[ "$url" == http* ]]; then echo "url=$url" >> "$GITHUB_OUTPUT"; fi
        exit "$status"
