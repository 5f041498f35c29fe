# The kubeconfig goes from the server to a file here. It is in neither the plan nor the state.
ephemeral "pilotlight_output" "kubeconfig" {
  bootstrap = pilotlight_wait.ready[keys(var.controllers)[0]].bootstrap
  name      = "kubeconfig"
}

# To write the file again: tofu apply -replace terraform_data.kubeconfig
resource "terraform_data" "kubeconfig" {
  provisioner "local-exec" {
    command     = "umask 077 && printf %s \"$TEXT\" >kubeconfig"
    environment = { TEXT = ephemeral.pilotlight_output.kubeconfig.value }
  }
}
